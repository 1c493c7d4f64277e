#include "symbolizer/ifunc_runner.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "common/limits.h"
#include "common/os/channel.h"
#include "proto/symbolizer.pb.h"
#include "symbolizer/privileges.h"

namespace pmud {
namespace {

// The loader opens by path, and nobody may lack the right to the file itself. A copy also keeps
// this run from hitting anyone's probes.
Result<Fd> CopyOf(const Fd& file) {
  Fd copy(memfd_create("library", MFD_CLOEXEC));
  for (off_t offset = 0;;) {
    const ssize_t sent = sendfile(copy.get(), file.get(), &offset, INT32_MAX);
    if (sent == 0) return copy;
    if (sent < 0) return FailErrno("cannot copy the library");
  }
}

// With the arguments that the loader gives it on arm64. On x86-64 it takes none.
void* RunResolver(uintptr_t address) {
  constexpr uint64_t kHasMore = uint64_t{1} << 62;
  const std::array<uint64_t, 3> more{sizeof more, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
  return reinterpret_cast<void* (*)(uint64_t, const void*)>(address)(more[1] | kHasMore, &more);
}

}  // namespace

Result<> RunIfuncTrial(Fd socket, uid_t uid, gid_t gid) {
  PMUD_TRY(GiveUpPrivileges("pmud-ifuncs", Job::kLoading, uid, gid));
  Channel channel(std::move(socket), kMaxRequestBytes);
  sym::Trial trial;
  PMUD_TRY(channel.Receive(trial));
  const std::vector<Fd> files = channel.TakeDescriptors();
  if (files.empty()) return Fail("no library was passed");
  PMUD_ASSIGN(const Fd copy, CopyOf(files[0]));

  // In a namespace of its own, so that it may be another libc.
  void* library = dlmopen(LM_ID_NEWLM, PathToDescriptor(copy.get()).c_str(), RTLD_LAZY);
  link_map* own = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &own) != 0)
    return channel.Send(sym::Trial());
  for (uint64_t& address : *trial.mutable_addresses()) {
    void* chosen = RunResolver(own->l_addr + address);
    Dl_info info;
    link_map* owner = nullptr;
    dladdr1(chosen, &info, reinterpret_cast<void**>(&owner), RTLD_DL_LINKMAP);
    address = owner == own ? reinterpret_cast<uintptr_t>(chosen) - own->l_addr : 1;
  }
  PMUD_TRY(channel.Send(trial));
  _exit(0);  // without running the library's destructors
}

}  // namespace pmud
