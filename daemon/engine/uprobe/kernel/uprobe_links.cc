#include "daemon/engine/uprobe/kernel/uprobe_links.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "daemon/bpf/kernel_features.h"
#include "daemon/threads/perf_event.h"

namespace pmud {
namespace {

// This is ENOTSUPP, which has no name outside the kernel.
constexpr int kKernelNotSupported = 524;
// This is BPF_F_UPROBE_MULTI_RETURN.
constexpr uint32_t kMultiReturnFlag = 1;

// The link_create member of bpf_attr, as Linux 6.6 has it.
struct MultiLinkAttributes {
  uint32_t program = 0;
  uint32_t target = 0;
  uint32_t attach_type = kUprobeMultiAttachType;
  uint32_t link_flags = 0;
  const char* path = nullptr;
  const uint64_t* offsets = nullptr;
  const uint64_t* semaphore_offsets = nullptr;
  const uint64_t* cookies = nullptr;
  uint32_t count = 0;
  uint32_t flags = 0;
  pid_t pid = 0;
  uint32_t must_be_zero = 0;
};

Result<Fd> CreateMultiLink(const UprobeBatch& batch, const std::string& path,
                           std::span<const Uprobe> probes) {
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  std::vector<uint64_t> semaphores;
  for (const Uprobe& probe : probes) {
    offsets.push_back(probe.offset);
    cookies.push_back(probe.cookie);
    semaphores.push_back(probe.semaphore);
  }
  MultiLinkAttributes attributes{.program = static_cast<uint32_t>(batch.program),
                                 .path = path.c_str(),
                                 .offsets = offsets.data(),
                                 .semaphore_offsets = semaphores.data(),
                                 .cookies = cookies.data(),
                                 .count = static_cast<uint32_t>(probes.size()),
                                 .flags = batch.is_return ? kMultiReturnFlag : 0,
                                 .pid = batch.pid};
  Fd link(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes)));
  if (!link.valid()) return FailErrno("cannot attach a probe");
  return link;
}

Result<uint32_t> UprobeEventType() {
  const Result<std::string> text = ReadFile("/sys/bus/event_source/devices/uprobe/type");
  if (text.ok()) {
    const std::optional<uint32_t> type = ParseNumber<uint32_t>(text->substr(0, text->find('\n')));
    if (type) return *type;
  }
  return Fail("this kernel has no uprobes. Boot one with CONFIG_UPROBE_EVENTS, and mount /sys.");
}

// Before Linux 5.15 there is no link. The event itself holds the program, and gives it no cookie.
Result<Fd> SetProgramOfEvent(Fd event, int program, const CookiePrograms* cookie_programs,
                             uint64_t cookie) {
  Fd with_cookie;
  if (cookie_programs != nullptr) {
    PMUD_ASSIGN(with_cookie, cookie_programs->Load(cookie));
    program = with_cookie.get();
  }
  if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program) != 0)
    return FailErrno("cannot attach a probe");
  return event;
}

Result<Fd> CreatePerfLink(const UprobeBatch& batch, const std::string& path, const Uprobe& probe,
                          const CookiePrograms* cookie_programs) {
  static const Result<uint32_t> type = UprobeEventType();
  if (!type.ok()) return type.error();
  // The kernel gives this layout in /sys/bus/event_source/devices/uprobe/format.
  constexpr uint64_t kReturnBit = 1;
  constexpr int kSemaphoreShift = 32;
  perf_event_attr attributes{.type = *type, .config = probe.semaphore << kSemaphoreShift};
  if (batch.is_return) attributes.config |= kReturnBit;
  attributes.uprobe_path = reinterpret_cast<uintptr_t>(path.c_str());
  attributes.probe_offset = probe.offset;
  // An event for all processes must name a CPU, but its program still runs on every CPU.
  const bool is_for_all = batch.pid == 0;
  const pid_t pid = is_for_all ? -1 : batch.pid;
  const int cpu = is_for_all ? 0 : -1;
  PMUD_ASSIGN(Fd event, OpenPerfEvent(attributes, pid, cpu).Context("cannot attach a probe"));
  if (FallbackWorksPerCpu())
    return SetProgramOfEvent(std::move(event), batch.program, cookie_programs, probe.cookie);
  bpf_link_create_opts options{.sz = sizeof options};
  options.perf_event.bpf_cookie = probe.cookie;
  Fd link(bpf_link_create(batch.program, event.get(), BPF_PERF_EVENT, &options));
  if (!link.valid()) return FailErrno("cannot attach a probe");
  return link;  // The link keeps the event alive.
}

bool TryUprobeMulti() {
  if (FallbackWorksPerCpu()) return false;
  const Result<Fd> program = LoadEmptyProgram(true);
  if (!program.ok()) return false;
  // A folder cannot be probed, so both tries fail. A kernel with uprobe_multi blames the path, and
  // one whose pid filter has been mended rejects a negative pid before that.
  const auto failure = [&](pid_t pid) {
    const Uprobe probe;
    const Result<Fd> link =
        CreateMultiLink({.program = program->get(), .pid = pid}, "/", {&probe, 1});
    return link.ok() ? 0 : link.error().code;
  };
  return failure(0) == EBADF && failure(-1) == EINVAL;
}

using KernelVersion = std::array<unsigned, 3>;

KernelVersion ParseKernelVersion(std::string_view release) {
  const std::string_view numbers = release.substr(0, release.find_first_not_of("0123456789."));
  const std::vector<std::string_view> parts = Split(numbers, '.');
  KernelVersion version{};
  for (size_t i = 0; i < std::min(parts.size(), version.size()); ++i)
    version[i] = ParseNumber<unsigned>(parts[i]).value_or(0);
  return version;
}

}  // namespace

Result<Fd> LoadEmptyProgram(bool for_multi) {
  constexpr std::array<bpf_insn, 2> kReturnZero{
      {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  bpf_prog_load_opts options{.sz = sizeof options};
  if (for_multi)
    options.expected_attach_type = static_cast<bpf_attach_type>(kUprobeMultiAttachType);
  Fd program(bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "GPL", kReturnZero.data(),
                           kReturnZero.size(), &options));
  if (!program.valid()) return FailErrno("cannot load a BPF program");
  return program;
}

bool HasUprobeMulti() {
  static const bool has = TryUprobeMulti();
  return has;
}

// The system call came with Linux 6.11. Seccomp lets it pass from 6.12.14, 6.13.3 and 6.14.
bool UretprobesTripSeccomp() {
  utsname system{};
  if (uname(&system) != 0 || std::string_view(system.machine) != "x86_64") return false;
  const KernelVersion version = ParseKernelVersion(system.release);
  return (version >= KernelVersion{6, 11, 0} && version < KernelVersion{6, 12, 14}) ||
         (version >= KernelVersion{6, 13, 0} && version < KernelVersion{6, 13, 3});
}

Result<> AttachUprobes(const UprobeBatch& batch, std::span<const Uprobe> probes,
                       std::vector<UprobeLink>& links, std::vector<uint64_t>& refused) {
  const std::string path = PathToDescriptor(batch.file);
  std::vector<std::span<const Uprobe>> pending;
  const size_t per_link = batch.use_multi ? probes.size() : 1;
  for (size_t at = 0; at < probes.size(); at += per_link)
    pending.push_back(probes.subspan(at, per_link));

  std::shared_ptr<CookiePrograms> cookie_programs;
  if (batch.cookie_map) {
    PMUD_ASSIGN(cookie_programs, CookiePrograms::LeadingTo(batch.program, *batch.cookie_map));
  }

  while (!pending.empty()) {
    const std::span<const Uprobe> part = pending.back();
    pending.pop_back();
    Result<Fd> link = batch.use_multi ? CreateMultiLink(batch, path, part)
                                      : CreatePerfLink(batch, path, part[0], cookie_programs.get());
    if (link.ok()) {
      links.push_back({batch.share, cookie_programs, *std::move(link), part[0].cookie});
      continue;
    }
    const int code = link.error().code;
    if (code == EMFILE)
      return Fail("pmud is out of descriptors. Probe fewer functions, or raise its ulimit -n.");
    const bool is_bad_instruction = code == kKernelNotSupported || code == EOPNOTSUPP;
    if (!is_bad_instruction) return link.error();
    if (part.size() == 1) {
      refused.push_back(part[0].cookie);
    } else {
      // One bad instruction fails a whole link, so the link is halved until that one is found.
      pending.push_back(part.first(part.size() / 2));
      pending.push_back(part.subspan(part.size() / 2));
    }
  }
  return Ok{};
}

}  // namespace pmud
