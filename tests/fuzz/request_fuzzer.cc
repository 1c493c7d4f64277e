// Feeds a client's bytes through the framing to all that the daemon does with a trace request short
// of loading it. Each descriptor is of $PMUD_FUZZ_PROGRAM.
#include <sys/socket.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <cstdlib>

#include "common/limits.h"
#include "daemon/plan/trace_plan.h"
#include "symbolizer/service.h"

namespace pmud {
namespace {

Task<> Plan(const pb::TraceRequest& request, Purpose purpose, Services& services) {
  std::vector<Fd> descriptors;
  descriptors.push_back(*OpenRegularFile(std::getenv("PMUD_FUZZ_PROGRAM")));
  PassedFiles passed(std::move(descriptors));
  (void)co_await PlanTrace(request, purpose, passed, services);
}

void Serve(std::string_view bytes) {
  static boost::asio::io_context context(1);
  static DaemonState daemon_state(context.get_executor(), {});
  static Services services(daemon_state, Rights());
  auto [near, far] = *MakeSocketPair();
  send(near.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  near = Fd();
  Channel channel(std::move(far), kMaxRequestBytes);
  for (pb::Request request; channel.Receive(request).ok();) {
    const bool is_trace = request.has_trace();
    StartTask(daemon_state.executor,
              Plan(is_trace ? request.trace() : request.explain(),
                   is_trace ? Purpose::kTrace : Purpose::kExplain, services));
    context.restart();
    context.run();
  }
  if (SymbolizerClient::failures() > 0) std::abort();
}

}  // namespace
}  // namespace pmud

// The daemon's symbolizer is its own program, started again.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  if (*argc == 2 && std::string_view((*argv)[1]) == "--symbolizer")
    _exit(pmud::RunSymbolizer(pmud::Fd(STDIN_FILENO)).ok() ? 0 : 1);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pmud::Serve({reinterpret_cast<const char*>(data), size});
  return 0;
}
