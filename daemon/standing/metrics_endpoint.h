// Answers GET /metrics over HTTP, on the daemon's own thread.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/async/task.h"
#include "daemon/config/config.h"

namespace pmud {

class MetricsEndpoint {
 public:
  using Scrape = std::function<Task<std::string>()>;

  // `scrape` must work until the executor has run out of tasks.
  static Result<std::unique_ptr<MetricsEndpoint>> Open(const Executor& executor,
                                                       const Endpoint& endpoint, Scrape scrape);

  struct State;
  explicit MetricsEndpoint(std::shared_ptr<State> state) : state_(std::move(state)) {}
  // Hangs up on every client.
  ~MetricsEndpoint();

 private:
  std::shared_ptr<State> state_;
};

}  // namespace pmud
