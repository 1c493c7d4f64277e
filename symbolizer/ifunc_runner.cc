#include "symbolizer/ifunc_runner.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/limits.h"
#include "common/os/channel.h"
#include "proto/symbolizer.pb.h"
#include "symbolizer/privileges.h"

namespace pmud {
namespace {

// The answer for a resolver that chose code in another file, as sym::Match's `choices` defines it.
constexpr uint64_t kChoseAnotherFile = 1;

// The loader opens a library by its path, and this process's user may have no right to open the
// original. A copy also keeps this run from hitting anyone's probes.
Result<Fd> CopyOf(const Fd& file) {
  Fd copy(memfd_create("library", MFD_CLOEXEC));
  for (off_t offset = 0;;) {
    const ssize_t sent = sendfile(copy.get(), file.get(), &offset, INT32_MAX);
    if (sent == 0) return copy;
    if (sent < 0) return FailErrno("cannot copy the library");
  }
}

// The resolvers of glibc's libraries read the processor's features from a private struct of the
// loader, whose layout differs from one build to the next. Under another loader than their own they
// may choose wrongly, and nothing would show it.
bool NeedsAnotherLoader(const Fd& library) {
  const Result<std::string> bytes = ReadFile(PathToDescriptor(library.get()));
  if (!bytes.ok()) return true;
  if (bytes->find("_rtld_global_ro") == std::string::npos) return false;
  Dl_info own_libc{};
  if (dladdr(gnu_get_libc_version(), &own_libc) == 0) return true;
  for (const char* name : {"libc.so.6", "libm.so.6", "libmvec.so.1"}) {
    const Result<std::string> own =
        ReadFile(std::filesystem::path(own_libc.dli_fname).replace_filename(name));
    if (own.ok() && *own == *bytes) return false;
  }
  return true;
}

// Passes the arguments that the loader passes on arm64. On x86-64 a resolver takes none.
void* RunResolver(uintptr_t address) {
  // These are glibc's __ifunc_arg_t and _IFUNC_ARG_HWCAP.
  struct Capabilities {
    uint64_t size, hwcap, hwcap2;
  };
  constexpr uint64_t kHasSecondArgument = uint64_t{1} << 62;
  using Resolver = void* (*)(uint64_t, const Capabilities*);

  const Capabilities capabilities{sizeof(Capabilities), getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
  const auto resolver = reinterpret_cast<Resolver>(address);
  return resolver(capabilities.hwcap | kHasSecondArgument, &capabilities);
}

// Both addresses are as the library's symbol table has them.
uint64_t ChoiceOf(const link_map* library, uint64_t resolver) {
  void* chosen = RunResolver(library->l_addr + resolver);
  Dl_info info;
  link_map* owner = nullptr;
  dladdr1(chosen, &info, reinterpret_cast<void**>(&owner), RTLD_DL_LINKMAP);
  if (owner != library) return kChoseAnotherFile;
  return reinterpret_cast<uintptr_t>(chosen) - library->l_addr;
}

}  // namespace

Result<> RunIfuncResolvers(Fd socket, uid_t uid, gid_t gid) {
  PMUD_TRY(GiveUpPrivileges("pmud-ifuncs", HelperJob::kLoading, uid, gid));
  Channel channel(std::move(socket), kMaxRequestBytes);
  sym::Trial message;
  PMUD_TRY(channel.Receive(message));
  const std::vector<Fd> files = channel.TakeDescriptors();
  if (files.empty()) return Fail("no library was passed");
  PMUD_ASSIGN(const Fd copy, CopyOf(files[0]));
  if (NeedsAnotherLoader(copy)) return channel.Send(sym::Trial());

  // It gets a namespace of its own, so that it may even be another libc.
  void* handle = dlmopen(LM_ID_NEWLM, PathToDescriptor(copy.get()).c_str(), RTLD_LAZY);
  link_map* library = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0)
    return channel.Send(sym::Trial());
  for (uint64_t& address : *message.mutable_addresses()) address = ChoiceOf(library, address);
  PMUD_TRY(channel.Send(message));
  _exit(0);  // Unlike exit, this does not run the library's destructors.
}

}  // namespace pmud
