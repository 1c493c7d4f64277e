#include "client/live/live_trace.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <set>

#include "client/output/output.h"
#include "common/os/signals.h"
#include "common/text.h"

namespace pmud {
namespace {

// A command that ends just after its trace still gets its status into the summary.
constexpr int kCommandGraceMs = 200;
// A flight recorder may wish for a tally while nothing comes.
constexpr int kWakeMs = 200;

// Scripts wait for the word "attached".
void Announce(const pb::Header& header) {
  constexpr size_t kMaxPaths = 3;
  const auto& probes = header.probes();
  std::set<std::string_view> paths;
  std::set<std::string> names;
  for (const pb::Probe& probe : probes) {
    paths.insert(probe.path());
    names.insert(NameOf(probe));
  }
  std::string what = Counted(names.size(), "function");
  if (names.size() == 1)
    what = probes[0].where().empty() ? probes[0].function() : probes[0].where();
  if (std::ssize(names) < probes.size())
    what += fmt::format(", at {},", Counted(probes.size(), "site"));
  std::string files;
  for (const std::string_view path : paths)
    files += fmt::format("{}{}", files.empty() ? "" : ", ", path);
  Say(fmt::format("attached to {} in {}", what,
                  paths.size() > kMaxPaths ? Counted(paths.size(), "file") : files));
}

Result<> SayDetached(uint64_t session, bool is_recording) {
  Say(fmt::format(
      fmt::runtime(is_recording
                       ? "session {0} records in the background. End it with: pmuclient stop -q {0}"
                       : "session {0} runs on. Watch it with pmuclient attach {0}, and end it with "
                         "pmuclient stop {0}"),
      session));
  return WriteAll(STDOUT_FILENO, fmt::format("{}\n", session));
}

// Only a client writes recordings, so one stays behind, and this returns in that one alone.
Result<> LeaveRecorder(uint64_t session) {
  const pid_t child = fork();
  if (child < 0) return FailErrno("cannot go on recording session {} in the background", session);
  if (child > 0) _exit(SayDetached(session, true).ok() ? 0 : kExitError);
  setsid();
  const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) dup2(nothing.get(), fd);
  return Ok{};
}

class LiveTrace {
 public:
  LiveTrace(const Options& options, std::unique_ptr<DaemonLink> daemon, TargetCommand* command,
            std::unique_ptr<PacketConsumer> consumer, Signals signals)
      : options_(options),
        daemon_(std::move(daemon)),
        command_(command),
        consumer_(std::move(consumer)),
        signals_(std::move(signals)),
        decoder_(consumer_->sink()) {}

  // `reply` holds the first frame.
  Result<int> Run(pb::Reply& reply, uint64_t session) {
    PMUD_TRY(Consume(reply.frame()));
    if (options_.command != Command::kStop) Announce(decoder_.batch().header());
    if (command_ != nullptr) PMUD_TRY(command_->Release());
    if (options_.detach) {
      PMUD_TRY(LeaveRecorder(session));
      command_ = nullptr;
    }
    for (;;) {
      PMUD_TRY(WaitFor(daemon_->fd()));
      if (const Result<> received = daemon_->Receive(reply); !received.ok()) {
        consumer_->sink().OnCutShort();
        (void)consumer_->Flush();  // the first failure is the one to tell
        return received.error();
      }
      if (reply.has_summary()) break;
      if (reply.has_frame()) PMUD_TRY(Consume(reply.frame()));
      if (reply.has_tick()) consumer_->Tick();
      if (reply.has_tally()) consumer_->OnTally(reply.tally());
      PMUD_TRY(consumer_->Flush());
    }
    PMUD_TRY(ConsumeSummary(reply.summary()));
    if (options_.command == Command::kStop) {
      pb::Request received;
      received.mutable_end()->set_id(session);
      PMUD_TRY(daemon_->Send(received));
      IsReadable(daemon_->fd(), -1);  // it hangs up once the session is forgotten
    }
    daemon_.reset();
    if (command_ == nullptr) return 0;

    if (!command_->ExitStatus(0)) {
      Say(fmt::format(
          "the trace has ended, and {} runs on untraced. Waiting for it; Ctrl-C ends it.",
          command_->program()));
      PMUD_TRY(WaitFor(command_->pidfd()));
    }
    return command_->ExitStatus(0).value_or(0);
  }

 private:
  Result<> Consume(std::string_view frame) {
    PMUD_TRY(consumer_->Keep(frame));
    PMUD_TRY(decoder_.Decode(frame).Context("the daemon's stream is broken"));
    return consumer_->Flush();
  }

  Result<> ConsumeSummary(const pb::Summary& summary) {
    pb::Batch batch;
    *batch.mutable_summary() = summary;
    if (const auto status =
            command_ != nullptr ? command_->ExitStatus(kCommandGraceMs) : std::nullopt) {
      batch.mutable_summary()->set_command_status(*status);
    }
    std::string frame;
    PMUD_TRY(PacketWriter(decoder_.next_sequence()).Write(batch, frame));
    return Consume(frame);
  }

  Result<> WaitFor(int fd) {
    for (;;) {
      std::array<pollfd, 2> waits{{{fd, POLLIN, 0}, {signals_.fd(), POLLIN, 0}}};
      poll(waits.data(), waits.size(), options_.window.last_ns > 0 ? kWakeMs : -1);
      while (const std::optional<Signal> signal = signals_.Take()) PMUD_TRY(OnSignal(*signal));
      if (daemon_ && consumer_->TakeWishForTally()) {
        pb::Request request;
        request.mutable_tally();
        (void)daemon_->Send(request);  // if the trace has just ended, its summary is on the way
      }
      if (waits[0].revents != 0) return Ok{};
    }
  }

  // The command gets the signal as it would without us. `timeout` signals both the client and its
  // group, so it takes a third signal to show that the user has lost patience.
  Result<> OnSignal(const Signal& signal) {
    constexpr int kMaxSignals = 3;
    if (signal.number == SIGUSR1) {
      consumer_->OnUserSignal();
      return Ok{};
    }
    if (command_ != nullptr && signal.is_from_process && !command_->ExitStatus(0)) {
      kill(command_->pid(), signal.number);
    }
    if (++signals_taken_ == kMaxSignals)
      return Fail("gave up waiting after {} signals", kMaxSignals);
    pb::Request stop;
    stop.mutable_stop();
    return daemon_ && signals_taken_ == 1 ? daemon_->Send(stop) : Ok{};
  }

  const Options& options_;
  std::unique_ptr<DaemonLink> daemon_;
  TargetCommand* command_;
  std::unique_ptr<PacketConsumer> consumer_;
  Signals signals_;
  TraceDecoder decoder_;
  int signals_taken_ = 0;
};

// `reply` holds the first frame.
Result<int> Follow(const Options& options, std::unique_ptr<DaemonLink> daemon,
                   TargetCommand* command, pb::Reply& reply, uint64_t session,
                   const MakeConsumer& make_consumer) {
  pb::Batch first;
  PMUD_TRY(PacketReader().Read(reply.frame(), first).Context("the daemon's stream is broken"));
  if (options.detach && options.command != Command::kRecord) {
    for (const std::string& notice : first.notices()) Say(notice);
    Announce(first.header());
    if (command != nullptr) PMUD_TRY(command->Release());
    PMUD_TRY(SayDetached(session, false));
    return 0;
  }
  Result<std::unique_ptr<PacketConsumer>> consumer = make_consumer(first.header());
  if (!consumer.ok() && options.detach)
    return Fail("{} Session {} has begun all the same; end it with pmuclient stop.",
                consumer.error().message, session);
  if (!consumer.ok()) return consumer.error();
  PMUD_ASSIGN(Signals signals, options.window.last_ns > 0
                                   ? Signals::Catch({SIGINT, SIGTERM, SIGHUP, SIGUSR1})
                                   : Signals::Catch({SIGINT, SIGTERM, SIGHUP}));
  return LiveTrace(options, std::move(daemon), command, *std::move(consumer), std::move(signals))
      .Run(reply, session);
}

}  // namespace

Result<int> RunLiveTrace(const Options& options, const MakeConsumer& make_consumer,
                         SpecPlanner plan_specs) {
  std::unique_ptr<TargetCommand> command;
  if (!options.target_command.empty()) {
    const bool is_text = options.command != Command::kRecord && options.view.format.is_text();
    PMUD_ASSIGN(command,
                TargetCommand::Prepare(options.target_command,
                                       options.detach || (options.output.empty() && !is_text)));
  }
  AllowManyDescriptors();

  std::unique_ptr<DaemonLink> daemon;
  pb::Reply reply;
  {
    PMUD_ASSIGN(const TraceRequest request,
                TraceRequest::Prepare(options, command.get(), plan_specs));
    PMUD_ASSIGN(daemon, DaemonLink::Connect(options.socket, options.detach
                                                                ? DaemonLink::Need::kRunningDaemon
                                                                : DaemonLink::Need::kTracing));
    PMUD_TRY(request.SendTo(*daemon, &pb::Request::mutable_trace));
    PMUD_TRY(daemon->Receive(reply));
    for (const std::string& notice : request.notices()) Say(notice);
  }
  const uint64_t session = reply.session().id();
  if (options.detach) PMUD_TRY(daemon->Receive(reply));
  return Follow(options, std::move(daemon), command.get(), reply, session, make_consumer);
}

Result<int> WatchSession(const Options& options, std::unique_ptr<DaemonLink> daemon,
                         const MakeConsumer& make_consumer) {
  pb::Reply reply;
  PMUD_TRY(daemon->Receive(reply));
  return Follow(options, std::move(daemon), nullptr, reply, options.session, make_consumer);
}

}  // namespace pmud
