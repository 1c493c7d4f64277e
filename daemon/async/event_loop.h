// Runs tasks on the calling thread.
//
//   EventLoop loop;
//   StartTask(loop.executor(), Serve());
//   loop.Run();
//
// It only wraps Asio's io_context, whose header is slow to compile.
#pragma once

#include <memory>

#include "daemon/async/task.h"

namespace boost::asio {
class io_context;
}  // namespace boost::asio

namespace pmud {

// It must outlive everything that was made with its executor.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  Executor executor() const;

  // Returns when every task has finished.
  void Run();

 private:
  std::unique_ptr<boost::asio::io_context> context_;
};

}  // namespace pmud
