// A small HTTP server, built on Boost.Beast, that answers Prometheus's GET /metrics. It runs on the
// event loop. Anyone who can reach the port may connect, so clients, time and memory are all
// limited.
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

  // `scrape` makes the page. A request may outlive this object, so it must go on working until the
  // event loop has ended.
  static Result<std::unique_ptr<MetricsEndpoint>> Open(const Executor& executor,
                                                       const Endpoint& endpoint, Scrape scrape);

  // This is shared with the tasks that accept and answer clients.
  struct State;
  explicit MetricsEndpoint(std::shared_ptr<State> state) : state_(std::move(state)) {}
  // Hangs up on every client.
  ~MetricsEndpoint();

 private:
  std::shared_ptr<State> state_;
};

}  // namespace pmud
