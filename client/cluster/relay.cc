#include "client/cluster/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "client/cluster/relay_protocol.h"
#include "client/live/live_trace.h"
#include "common/bytes.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// The relay's stdin and stdout.
class ClientLink {
 public:
  // If the client goes away while a write waits, the container runtime may never end that write.
  ClientLink() { fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK); }

  Result<> Send(const pb::Reply& reply) {
    std::string message;
    AppendBytes(message, static_cast<uint32_t>(reply.ByteSizeLong()));
    reply.AppendToString(&message);
    for (std::string_view rest = message; !rest.empty();) {
      std::array<pollfd, 2> waits{{{STDOUT_FILENO, POLLOUT, 0}, {STDIN_FILENO, POLLIN, 0}}};
      poll(waits.data(), waits.size(), -1);
      if (waits[1].revents != 0) ReadOrders();
      const ssize_t written = write(STDOUT_FILENO, rest.data(), rest.size());
      if (written < 0 && errno != EAGAIN && errno != EINTR) return FailErrno("stdout");
      if (written > 0) rest.remove_prefix(written);
    }
    return Ok{};
  }

  // Answers questions about the clock meanwhile.
  Result<> WaitForStart() {
    while (!may_start_) {
      if (!std::exchange(wants_clock_, false)) {
        IsReadable(STDIN_FILENO, -1);
        ReadOrders();
        continue;
      }
      pb::Reply reply;
      reply.mutable_tick()->set_time_ns(NowNs(CLOCK_REALTIME));
      PMUD_TRY(Send(reply));
    }
    return Ok{};
  }

  void ReadOrders() {
    while (IsReadable(STDIN_FILENO)) {
      RelayOrder order{};
      // Nobody is left to tell, and a stuck daemon must not keep us here. A daemon ends the trace
      // of a client that has gone.
      if (read(STDIN_FILENO, &order, 1) != 1) std::_Exit(EXIT_FAILURE);
      if (order == RelayOrder::kReadClock) wants_clock_ = true;
      if (order == RelayOrder::kStart) may_start_ = true;
      if (order == RelayOrder::kStop) wants_stop_ = true;
    }
  }

  bool wants_stop() const { return wants_stop_; }

 private:
  bool wants_clock_ = false;
  bool may_start_ = false;
  bool wants_stop_ = false;
};

class Forwarder final : public PacketConsumer, private TraceSink {
 public:
  explicit Forwarder(ClientLink& client) : client_(client) {}

  Result<> Keep(std::string_view packet) override {
    pb::Reply reply;
    reply.set_frame(std::string(packet));
    return client_.Send(reply);
  }
  TraceSink& sink() override { return *this; }
  Result<> Flush() override { return status_; }

  void Tick(const pb::Tick& tick) override {
    pb::Reply reply;
    *reply.mutable_tick() = tick;
    if (status_.ok()) status_ = client_.Send(reply);
  }

  ViewNeeds Attend() override {
    constexpr int kWakeMs = kTallyPeriodNs / kNsPerMs / 4;
    client_.ReadOrders();
    return {.fds = {STDIN_FILENO}, .timeout_ms = kWakeMs, .wants_stop = client_.wants_stop()};
  }

  bool WantsHitCounts() const override { return NowNs() >= next_tally_ns_; }
  void OnHitCountsRequested() override { next_tally_ns_ = UINT64_MAX; }
  void OnHitCounts(const pb::Summary& counts) override {
    pb::Reply reply;
    *reply.mutable_tally() = counts;
    if (status_.ok()) status_ = client_.Send(reply);
    next_tally_ns_ = NowNs() + kTallyPeriodNs;
  }

 private:
  void OnHeader(const pb::Header& /*header*/) override {}
  void OnSample(const Sample& /*sample*/) override {}
  void OnNotice(std::string_view /*notice*/) override {}
  void OnSummary(const pb::Summary& /*summary*/) override {}
  void OnReset() override {}

  ClientLink& client_;
  uint64_t next_tally_ns_ = NowNs() + kTallyPeriodNs;
  Result<> status_ = Ok{};
};

}  // namespace

Result<bool> RunRelay(const LiveOptions& live, const SpecOptions& specs) {
  ClientLink client;
  pb::Reply reply;
  reply.mutable_hello()->set_protocol_version(kRelayVersion);
  reply.mutable_hello()->set_software_version(PMUD_VERSION);
  PMUD_TRY(client.Send(reply));
  PMUD_TRY(client.WaitForStart());

  const auto make_forwarder = [&](const pb::Header&) -> Result<std::unique_ptr<PacketConsumer>> {
    return {std::make_unique<Forwarder>(client)};
  };
  const Result<int> traced =
      RunLiveTrace(live, SpecsAsTyped(specs), {.make_consumer = make_forwarder});
  if (traced.ok()) return true;
  reply.set_error(traced.error().message);
  reply.set_is_wrong_usage(traced.error().code == kWrongUsage);
  PMUD_TRY(client.Send(reply));
  return false;
}

}  // namespace pmud
