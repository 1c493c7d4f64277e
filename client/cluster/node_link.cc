#include "client/cluster/node_link.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/limits.h"
#include "common/quantities.h"

namespace pmud {
namespace {

// The quickest of them is kept.
constexpr int kClockReadings = 3;
constexpr size_t kMaxErrorLineBytes = 4096;
constexpr size_t kMaxWaitingNotices = 1000;

}  // namespace

NodeLink::NodeLink(std::string name, const Result<Launch>& kubectl, uint64_t timeout_ns)
    : name_(std::move(name)), timeout_ns_(timeout_ns) {
  const Result<> connected = kubectl.ok() ? Connect(*kubectl) : kubectl.error();
  if (!connected.ok()) GiveUp(connected.error().message);
}

// kubectl runs in a session of its own, so Ctrl-C reaches only us, and the traces end in good
// order. If we are killed, it finds the end of its stdin, and passes that on to the relay.
Result<> NodeLink::Connect(Launch kubectl) {
  PMUD_ASSIGN(auto data, MakeSocketPair());
  PMUD_ASSIGN(auto errors, MakeSocketPair());
  kubectl.descriptors = {data.second.get(), data.second.get(), errors.second.get()};
  PMUD_ASSIGN(kubectl_, Spawn(kubectl));
  channel_.emplace(std::move(data.first), kMaxReplyBytes);
  errors_ = std::move(errors.first);
  return Ok{};
}

void NodeLink::HangUp() {
  channel_.reset();
  errors_ = Fd();
  if (kubectl_ == 0) return;
  kill(-kubectl_, SIGKILL);
  waitpid(std::exchange(kubectl_, 0), nullptr, 0);
}

void NodeLink::GiveUp(std::string reason) {
  HangUp();
  if (reason.ends_with('.')) reason.pop_back();
  stream_.Close(std::move(reason));
}

// If this fails, Receive finds out why.
void NodeLink::Send(RelayOrder order) {
  if (channel_) send(channel_->fd(), &order, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void NodeLink::Start() {
  phase_ = Phase::kTracing;
  heard_ns_ = NowNs();
  Send(RelayOrder::kStart);
}

void NodeLink::Stop() {
  if (!std::exchange(is_stopping_, true)) Send(RelayOrder::kStop);
}

bool NodeLink::expects_reply() const { return is_open() && !is_ready() && !stream_.is_full(); }

NodeLink::Waits NodeLink::waits() const {
  const bool wants_data = is_open() && !stream_.is_full();
  return {{{wants_data ? channel_->fd() : -1, POLLIN, 0}, {errors_.get(), POLLIN, 0}}};
}

uint64_t NodeLink::deadline_ns() const {
  return expects_reply() ? heard_ns_ + timeout_ns_ : UINT64_MAX;
}

void NodeLink::Attend(const Waits& polled, uint64_t now_ns) {
  if (polled[1].revents != 0) ReadErrors();
  // A node that we have not listened to has not been silent.
  if (polled[0].revents != 0 || polled[0].fd < 0) heard_ns_ = now_ns;
  if (polled[0].revents != 0) Receive(now_ns);
  if (stream_.has_ended()) HangUp();
  if (now_ns < deadline_ns()) return;
  const char* when = stream_.header() ? "" : " before its trace began";
  GiveUp(fmt::format("it was silent for {}{}", FormatDuration(timeout_ns_), when));
}

void NodeLink::Receive(uint64_t now_ns) {
  // Each node gets its turn, whatever another sends.
  constexpr int kMaxRepliesAtOnce = 256;
  for (int i = 0; i < kMaxRepliesAtOnce && is_open() && !stream_.is_full(); ++i) {
    pb::Reply reply;
    const Result<bool> has_reply = channel_->TryReceive(reply);
    if (has_reply.ok() && !*has_reply) return;
    if (has_reply.ok()) {
      Take(std::move(reply), now_ns);
    } else if (has_reply.error().code == EPIPE) {
      GiveUp(ReasonOfEnd());
    } else {
      GiveUp("its stream is broken: " + has_reply.error().message);
    }
  }
}

void NodeLink::Take(pb::Reply reply, uint64_t now_ns) {
  if (reply.has_error()) {
    was_wrong_usage_ = reply.is_wrong_usage();
    GiveUp(reply.error());
  } else if (phase_ == Phase::kTracing) {
    stream_.Add(std::move(reply), now_ns);
  } else if (phase_ == Phase::kReadingClock) {
    TakeClock(reply.tick().time_ns());
  } else if (reply.hello().protocol_version() == kRelayVersion) {
    phase_ = Phase::kReadingClock;
    AskForClock();
  } else {
    GiveUp(fmt::format("its pmud {} does not fit this release, " PMUD_VERSION ". Upgrade the older",
                       reply.hello().software_version()));
  }
}

void NodeLink::AskForClock() {
  asked_wall_ns_ = NowNs(CLOCK_REALTIME);
  Send(RelayOrder::kReadClock);
}

void NodeLink::TakeClock(uint64_t wall_ns) {
  const uint64_t half_trip_ns =
      (std::max(NowNs(CLOCK_REALTIME), asked_wall_ns_) - asked_wall_ns_) / 2;
  const ClockReading reading{
      .ahead_ns = static_cast<int64_t>(wall_ns - asked_wall_ns_ - half_trip_ns),
      .error_ns = static_cast<int64_t>(half_trip_ns)};
  if (clock_readings_ == 0 || reading.error_ns < clock_.error_ns) clock_ = reading;
  ++clock_readings_;
  if (clock_readings_ < kClockReadings) {
    AskForClock();
  } else {
    phase_ = Phase::kReady;
  }
}

void NodeLink::ReadErrors() {
  std::array<char, 65536> piece{};
  const ssize_t size = recv(errors_.get(), piece.data(), piece.size(), MSG_DONTWAIT);
  if (size == 0) errors_ = Fd();
  for (const char character : std::string_view(piece.data(), std::max<ssize_t>(size, 0))) {
    if (character == '\n') {
      TakeErrorLine(std::exchange(unfinished_line_, {}));
    } else if (unfinished_line_.size() < kMaxErrorLineBytes) {
      unfinished_line_ += character;
    }
  }
}

// kubectl's own lines matter only if the node fails. Then the last one is the reason.
void NodeLink::TakeErrorLine(std::string_view line) {
  constexpr std::string_view kRelayPrefix = "pmuclient: ";
  const bool is_from_relay = line.starts_with(kRelayPrefix);
  if (is_from_relay) line.remove_prefix(kRelayPrefix.size());
  if (is_from_relay && phase_ == Phase::kTracing) {
    const bool is_news = !line.starts_with("attached to ");
    if (is_news && notices_.size() < kMaxWaitingNotices) notices_.emplace_back(line);
    return;
  }
  const bool only_gives_status = line.starts_with("command terminated with exit code");
  if (!line.empty() && (last_error_.empty() || !only_gives_status)) last_error_ = line;
}

std::string NodeLink::ReasonOfEnd() {
  if (errors_.valid()) ReadErrors();
  TakeErrorLine(std::exchange(unfinished_line_, {}));
  if (!stream_.header()) return last_error_.empty() ? "kubectl ended without a word" : last_error_;
  return last_error_.empty() ? "it was cut off" : "it was cut off: " + last_error_;
}

}  // namespace pmud
