// The daemon serves all clients and sessions on one thread, the event loop, so its state needs no
// locks. Each activity is a Task: a C++20 coroutine, run by Boost.Asio, that lets the others run
// whenever it reaches a co_await.
//
//   Task<Result<>> Greet(AsyncChannel& client) {
//     pb::Request request;
//     PMUD_CO_TRY(co_await client.Receive(request, kTimeoutNs));
//     ...
//   }
//
// A task must never block, or every session stalls. It waits for descriptors and for time with a
// Waiter (waiter.h), and hands system calls that block to a thread (workers.h).
#pragma once

// Boost 1.81's awaitable.hpp needs this and does not include it.
#include <utility>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>

namespace pmud {

// A handle on the event loop.
using Executor = boost::asio::any_io_executor;

template <typename T = void>
using Task = boost::asio::awaitable<T>;

// Starts a task that nobody waits for. If it throws, which can only be for lack of memory, the
// exception is logged and ends just that task.
void StartTask(const Executor& executor, Task<> task);

// Runs two tasks concurrently, and finishes when both have. As with StartTask, an exception ends
// just the task that threw it.
Task<> RunTogether(Task<> first, Task<> second);

// Lets the other tasks run. A long loop that has nothing to wait for calls this now and then.
Task<> Yield();

}  // namespace pmud
