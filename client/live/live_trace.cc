#include "client/live/live_trace.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <set>

#include "client/output/output.h"
#include "client/terminal/command_terminal.h"
#include "common/os/signals.h"
#include "common/text.h"

namespace pmud {
namespace {

// A command that ends this soon after its trace still gets its status into the summary.
constexpr int kCommandGraceMs = 200;
// A flight recorder may want to write a window while no packet comes, so it is asked this often.
constexpr int kFlightRecorderPollMs = 200;
constexpr int kForever = -1;
constexpr const char* kBrokenStream = "the daemon's stream is broken";

// For example "malloc", or "3 functions, at 5 sites,".
std::string DescribeProbes(const pb::Header& header) {
  const auto& probes = header.probes();
  std::set<std::string> names;
  for (const pb::Probe& probe : probes) names.insert(NameOf(probe));
  std::string text = Counted(names.size(), "function");
  if (names.size() == 1)
    text = probes[0].where().empty() ? probes[0].function() : probes[0].where();
  if (std::ssize(names) < probes.size())
    text += fmt::format(", at {},", Counted(probes.size(), "site"));
  return text;
}

std::string DescribeProbedFiles(const pb::Header& header) {
  constexpr size_t kMaxNamedPaths = 3;
  std::set<std::string_view> paths;
  for (const pb::Probe& probe : header.probes()) paths.insert(probe.path());
  if (paths.size() > kMaxNamedPaths) return Counted(paths.size(), "file");
  return fmt::format("{}", fmt::join(paths, ", "));
}

// Users' scripts wait for the word "attached".
void SayAttached(const pb::Header& header) {
  Say(fmt::format("attached to {} in {}", DescribeProbes(header), DescribeProbedFiles(header)));
}

Result<> PrintSessionId(uint64_t session) {
  return WriteAll(STDOUT_FILENO, fmt::format("{}\n", session));
}

// Only a client writes recordings, so record --detach leaves one behind. This returns in that child
// alone. The parent prints the session's ID and exits.
Result<> GoOnInBackground(uint64_t session) {
  const pid_t child = fork();
  if (child < 0) return FailErrno("cannot go on recording session {} in the background", session);
  if (child > 0) {
    Say(fmt::format("session {0} records in the background. End it with: pmuclient stop -q {0}",
                    session));
    const Result<> printed = PrintSessionId(session);
    _exit(printed.ok() ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  setsid();
  const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) dup2(nothing.get(), fd);
  return Ok{};
}

// The packet that begins every stream. It has the trace's header.
struct FirstPacket {
  std::string bytes;
  pb::Batch batch;
};

// In the protocol, the field that holds a packet is called `frame`.
Result<FirstPacket> ReadFirstPacket(const pb::Reply& reply) {
  FirstPacket first{.bytes = reply.frame()};
  PMUD_TRY(PacketReader().Read(first.bytes, first.batch).Context(kBrokenStream));
  return first;
}

Result<FirstPacket> ReceiveFirstPacket(DaemonLink& daemon) {
  pb::Reply reply;
  PMUD_TRY(daemon.Receive(reply));
  return ReadFirstPacket(reply);
}

// Passes the daemon's packets to a consumer, and handles the signals that come meanwhile.
class PacketStream {
 public:
  // `command` may be null. The consumer has had the first packet when this returns.
  static Result<std::unique_ptr<PacketStream>> Start(std::unique_ptr<DaemonLink> daemon,
                                                     std::unique_ptr<PacketConsumer> consumer,
                                                     const FirstPacket& first,
                                                     TargetCommand* command) {
    PMUD_ASSIGN(Signals signals, consumer->is_flight_recorder()
                                     ? Signals::Catch({SIGINT, SIGTERM, SIGHUP, SIGUSR1})
                                     : Signals::Catch({SIGINT, SIGTERM, SIGHUP}));
    std::unique_ptr<PacketStream> stream(
        new PacketStream(std::move(daemon), command, std::move(consumer), std::move(signals)));
    PMUD_TRY(stream->Consume(first.bytes));
    return stream;
  }

  // After a fork, the command is no longer this process's child.
  void ForgetCommand() { command_ = nullptr; }

  // Other targets may outlive the command. As in perf, the trace ends with the command all the
  // same.
  void StopWhenCommandExits() { stops_with_command_ = true; }

  Result<> ConsumeUntilSummary() {
    pb::Reply reply;
    for (;;) {
      PMUD_TRY(WaitUntilReadable(daemon_->fd()));
      const Result<> received = daemon_->Receive(reply);
      if (!received.ok()) {
        consumer_->sink().OnCutShort();
        (void)consumer_->Flush();  // The first failure is the one to report.
        return received.error();
      }
      if (reply.has_summary()) return ConsumeSummary(reply.summary());
      if (reply.has_frame()) PMUD_TRY(Consume(reply.frame()));
      if (reply.has_tick()) consumer_->Tick(reply.tick());
      if (reply.has_tally()) consumer_->OnHitCounts(reply.tally());
      PMUD_TRY(consumer_->Flush());
    }
  }

  // The daemon keeps an ended session until it hears that all of it has been received.
  Result<> ConfirmEnd(uint64_t session) {
    pb::Request confirmation;
    confirmation.mutable_end()->set_id(session);
    PMUD_TRY(daemon_->Send(confirmation));
    IsReadable(daemon_->fd(), kForever);  // The daemon hangs up once it has forgotten the session.
    return Ok{};
  }

  // Hangs up on the daemon. Returns the command's exit status once it has one, or 0 without a
  // command.
  Result<int> Finish() {
    daemon_.reset();
    if (command_ == nullptr) return 0;
    if (command_->IsRunning()) {
      Say(fmt::format(
          "the trace has ended, and {} runs on untraced. Waiting for it; Ctrl-C ends it.",
          command_->program()));
      PMUD_TRY(WaitUntilReadable(command_->pidfd()));
    }
    return command_->WaitForExit(/*timeout_ms=*/0).value_or(0);
  }

 private:
  PacketStream(std::unique_ptr<DaemonLink> daemon, TargetCommand* command,
               std::unique_ptr<PacketConsumer> consumer, Signals signals)
      : daemon_(std::move(daemon)),
        command_(command),
        consumer_(std::move(consumer)),
        signals_(std::move(signals)),
        decoder_(consumer_->sink()) {}

  Result<> Consume(std::string_view packet) {
    PMUD_TRY(consumer_->Keep(packet));
    PMUD_TRY(decoder_.Decode(packet).Context(kBrokenStream));
    return consumer_->Flush();
  }

  // The client makes the last packet itself, because only it knows the command's exit status.
  Result<> ConsumeSummary(const pb::Summary& summary) {
    pb::Batch batch;
    *batch.mutable_summary() = summary;
    if (command_ != nullptr) {
      const std::optional<int> status = command_->WaitForExit(kCommandGraceMs);
      if (status) batch.mutable_summary()->set_command_status(*status);
    }
    std::string packet;
    PMUD_TRY(PacketWriter(decoder_.next_sequence()).Write(batch, packet));
    return Consume(packet);
  }

  Result<> WaitUntilReadable(int fd) {
    for (;;) {
      const int command_fd = stops_with_command_ && daemon_ ? command_->pidfd() : -1;
      const ViewNeeds needs = consumer_->Attend();
      if (needs.wants_stop) PMUD_TRY(RequestStop());
      std::vector<pollfd> waits{
          {fd, POLLIN, 0}, {signals_.fd(), POLLIN, 0}, {command_fd, POLLIN, 0}};
      for (const int needed : needs.fds) waits.push_back({needed, POLLIN, 0});
      const int timeout_ms =
          consumer_->is_flight_recorder() ? kFlightRecorderPollMs : needs.timeout_ms;
      poll(waits.data(), waits.size(), timeout_ms);
      if (waits[2].revents != 0) PMUD_TRY(RequestStop());
      while (const std::optional<Signal> signal = signals_.Take()) PMUD_TRY(OnSignal(*signal));
      if (daemon_ && consumer_->WantsHitCounts()) RequestHitCounts();
      if (waits[0].revents != 0) return Ok{};
    }
  }

  void RequestHitCounts() {
    pb::Request request;
    request.mutable_tally();
    (void)daemon_->Send(request);  // If the trace has just ended, its summary is on the way.
    consumer_->OnHitCountsRequested();
  }

  Result<> OnSignal(const Signal& signal) {
    if (signal.number == SIGUSR1) {
      consumer_->OnUserSignal();
      return Ok{};
    }
    // The command gets the signal as it would without us. One from the terminal has reached it
    // already.
    if (command_ != nullptr && signal.is_from_process && command_->IsRunning())
      kill(command_->pid(), signal.number);

    ++stop_signals_;
    if (stop_signals_ == kMaxStopSignals)
      return Fail("gave up waiting after {} signals", kMaxStopSignals);
    return RequestStop();
  }

  Result<> RequestStop() {
    if (!daemon_ || has_requested_stop_) return Ok{};
    has_requested_stop_ = true;
    stops_with_command_ = false;
    pb::Request stop;
    stop.mutable_stop();
    return daemon_->Send(stop);
  }

  // This is null once the trace has ended.
  std::unique_ptr<DaemonLink> daemon_;
  TargetCommand* command_;
  std::unique_ptr<PacketConsumer> consumer_;
  Signals signals_;
  TraceDecoder decoder_;
  int stop_signals_ = 0;
  bool has_requested_stop_ = false;
  bool stops_with_command_ = false;
};

struct StartedSession {
  std::unique_ptr<DaemonLink> daemon;
  // Only a detached session's ID is known.
  uint64_t id = 0;
  FirstPacket first;
};

// Returns once the probes are attached. The files of the request are closed again by then.
Result<StartedSession> StartSession(const LiveOptions& options, const SpecPlanner& plan_specs,
                                    const TargetCommand* command) {
  const bool detach = options.request.detach;
  PMUD_ASSIGN(const TraceRequest request,
              TraceRequest::Prepare(TraceRequest::Purpose::kTrace, options, plan_specs, command));
  const DaemonLink::Need need =
      detach ? DaemonLink::Need::kRunningDaemon : DaemonLink::Need::kTracing;
  PMUD_ASSIGN(std::unique_ptr<DaemonLink> daemon, DaemonLink::Connect(options.socket, need));
  PMUD_ASSIGN(const pb::Reply reply, request.Ask(*daemon));
  for (const std::string& notice : request.notices()) Say(notice);
  // For a detached session, the first reply describes the session, and the stream follows it.
  PMUD_ASSIGN(FirstPacket first, detach ? ReceiveFirstPacket(*daemon) : ReadFirstPacket(reply));
  if (first.batch.header().reports_progress() != options.request.progress)
    return Fail("{} is too old for {}. Restart it.", daemon->description(),
                options.request.subject);
  if (first.batch.header().engine() != options.request.engine)
    return Fail("{} is too old for --fast. Restart it, or leave --fast out.",
                daemon->description());
  if (options.view.why && !first.batch.header().has_why())
    return Fail("{} is too old for --why. Restart it, or leave --why out.", daemon->description());
  return StartedSession{std::move(daemon), reply.session().id(), std::move(first)};
}

Result<> LeaveSessionRunning(const StartedSession& session, TargetCommand* command) {
  for (const std::string& notice : session.first.batch.notices()) Say(notice);
  SayAttached(session.first.batch.header());
  if (command != nullptr) PMUD_TRY(command->Release());
  Say(fmt::format(
      "session {0} runs on. Watch it with pmuclient attach {0}, and end it with pmuclient stop {0}",
      session.id));
  return PrintSessionId(session.id);
}

}  // namespace

Result<int> RunLiveTrace(const LiveOptions& options, const SpecPlanner& plan_specs,
                         const TraceDestination& destination) {
  const bool detach = options.request.detach;
  std::unique_ptr<TargetCommand> command;
  if (!options.targets.command.empty()) {
    // With --detach, stdout is for the session's ID alone.
    const bool stdout_to_stderr = detach || destination.needs_stdout;
    const auto& terminal = options.view.command_terminal;
    PMUD_ASSIGN(command, TargetCommand::Prepare(options.targets.command, stdout_to_stderr,
                                                terminal ? terminal->commands_end() : -1));
  }
  // This comes after the fork, so that the command keeps the user's own limit.
  AllowManyDescriptors();

  PMUD_ASSIGN(StartedSession session, StartSession(options, plan_specs, command.get()));
  if (detach && !destination.runs_when_detached) {
    PMUD_TRY(LeaveSessionRunning(session, command.get()));
    return 0;
  }

  const pb::Header& header = session.first.batch.header();
  Result<std::unique_ptr<PacketConsumer>> consumer = destination.make_consumer(header);
  if (!consumer.ok()) {
    if (!detach) return consumer.error();
    return Fail("{} Session {} has begun all the same; end it with pmuclient stop.",
                consumer.error().message, session.id);
  }
  PMUD_ASSIGN(const auto stream,
              PacketStream::Start(std::move(session.daemon), *std::move(consumer), session.first,
                                  command.get()));
  SayAttached(header);
  if (command) PMUD_TRY(command->Release());
  if (detach) {
    PMUD_TRY(GoOnInBackground(session.id));
    stream->ForgetCommand();
  } else if (command && options.targets.has_running_processes()) {
    stream->StopWhenCommandExits();
  }
  PMUD_TRY(stream->ConsumeUntilSummary());
  return stream->Finish();
}

Result<> WatchSession(std::unique_ptr<DaemonLink> daemon, const MakeConsumer& make_consumer) {
  PMUD_ASSIGN(const FirstPacket first, ReceiveFirstPacket(*daemon));
  PMUD_ASSIGN(auto consumer, make_consumer(first.batch.header()));
  PMUD_ASSIGN(const auto stream, PacketStream::Start(std::move(daemon), std::move(consumer), first,
                                                     /*command=*/nullptr));
  SayAttached(first.batch.header());
  return stream->ConsumeUntilSummary();
}

Result<> WatchSessionEnd(std::unique_ptr<DaemonLink> daemon, uint64_t session,
                         const MakeConsumer& make_consumer) {
  PMUD_ASSIGN(const FirstPacket first, ReceiveFirstPacket(*daemon));
  PMUD_ASSIGN(auto consumer, make_consumer(first.batch.header()));
  PMUD_ASSIGN(const auto stream, PacketStream::Start(std::move(daemon), std::move(consumer), first,
                                                     /*command=*/nullptr));
  PMUD_TRY(stream->ConsumeUntilSummary());
  return stream->ConfirmEnd(session);
}

}  // namespace pmud
