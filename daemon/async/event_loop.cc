#include "daemon/async/event_loop.h"

#include <boost/asio/io_context.hpp>

namespace pmud {

EventLoop::EventLoop()
    : context_(std::make_unique<boost::asio::io_context>(/*concurrency_hint=*/1)) {}
EventLoop::~EventLoop() = default;

Executor EventLoop::executor() const { return context_->get_executor(); }

void EventLoop::Run() { context_->run(); }

}  // namespace pmud
