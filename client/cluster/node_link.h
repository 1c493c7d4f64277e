// The connection to one node: a kubectl exec, with a relay at its far end. It greets the relay,
// reads its clock, and then fills a NodeStream. Nothing here waits, so one loop can serve all
// nodes. Whatever goes wrong closes the stream with a reason.
#pragma once

#include <poll.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "client/cluster/merging/node_clocks.h"
#include "client/cluster/merging/node_stream.h"
#include "client/cluster/relay_protocol.h"
#include "common/os/channel.h"
#include "common/os/process.h"

namespace pmud {

class NodeLink {
 public:
  using Waits = std::array<pollfd, 2>;

  // The node fails if it is silent for `timeout_ns`.
  NodeLink(std::string name, const Result<Launch>& kubectl, uint64_t timeout_ns);
  NodeLink(const NodeLink&) = delete;
  ~NodeLink() { HangUp(); }

  // Call Attend after a poll for these, or at the deadline.
  Waits waits() const;
  uint64_t deadline_ns() const;
  void Attend(const Waits& polled, uint64_t now_ns);

  void Start();
  void Stop();
  void GiveUp(std::string reason);

  const std::string& name() const { return name_; }
  bool is_open() const { return channel_.has_value(); }
  // Whether the relay waits for Start.
  bool is_ready() const { return phase_ == Phase::kReady; }
  bool was_wrong_usage() const { return was_wrong_usage_; }
  const ClockReading& clock() const { return clock_; }
  NodeStream& stream() { return stream_; }
  // What the relay has said on its stderr.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

 private:
  enum class Phase { kGreeting, kReadingClock, kReady, kTracing };

  Result<> Connect(Launch kubectl);
  void HangUp();
  void Send(RelayOrder order);
  void Receive(uint64_t now_ns);
  void Take(pb::Reply reply, uint64_t now_ns);
  void AskForClock();
  void TakeClock(uint64_t wall_ns);
  void ReadErrors();
  void TakeErrorLine(std::string_view line);
  std::string ReasonOfEnd();
  bool expects_reply() const;

  const std::string name_;
  const uint64_t timeout_ns_;
  pid_t kubectl_ = 0;
  std::optional<Channel> channel_;
  Phase phase_ = Phase::kGreeting;
  uint64_t heard_ns_ = NowNs();
  bool is_stopping_ = false;
  bool was_wrong_usage_ = false;
  NodeStream stream_;

  uint64_t asked_wall_ns_ = 0;
  int clock_readings_ = 0;
  ClockReading clock_;

  // kubectl's stderr has the relay's too.
  Fd errors_;
  std::string unfinished_line_;
  std::string last_error_;
  std::vector<std::string> notices_;
};

}  // namespace pmud
