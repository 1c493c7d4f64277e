#include "daemon/engine/patch/agent/shared_memory.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "abi/agent.h"
#include "common/text.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

// The kernel follows no more links than this.
constexpr size_t kMaxOwnedMemories = ROBUST_LIST_LIMIT;

// Anonymous shared memory and memfds are files of one hidden file system.
dev_t DeviceOfSharedMemory() {
  static const dev_t device = StatusOf(Fd(memfd_create("pmud", MFD_CLOEXEC)).get()).st_dev;
  return device;
}

// Another thread of the target could have put any file at the address, which root must not write.
bool IsSharedAnonymousFile(int file, size_t bytes) {
  std::error_code error;
  const std::filesystem::path name = std::filesystem::read_symlink(PathToDescriptor(file), error);
  const struct stat status = StatusOf(file);
  return name == "/dev/zero (deleted)" && S_ISREG(status.st_mode) &&
         status.st_size == static_cast<off_t>(bytes) && status.st_dev == DeviceOfSharedMemory();
}

robust_list* LinkOf(const SharedMemory& memory) {
  return reinterpret_cast<robust_list*>(memory.data() - SharedMemory::kPrivateBytes);
}

std::atomic_ref<uint32_t> OwnerOf(const SharedMemory& memory) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(memory.data()));
}

}  // namespace

Result<SharedMemory> SharedMemory::Create(Injector& injector, uint64_t address, size_t bytes) {
  const uint64_t flags =
      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED : 0);
  PMUD_ASSIGN(address, injector.Call("mmap", SYS_mmap,
                                     {address, bytes, PROT_READ | PROT_WRITE, flags, ~0ULL, 0}));
  // A core dump would fill in all the pages that have never been touched.
  PMUD_TRY(injector.Call("madvise", SYS_madvise, {address, bytes, MADV_DONTDUMP}));

  const std::string path =
      fmt::format("/proc/{}/map_files/{:x}-{:x}", injector.tid(), address, address + bytes);
  const Fd found(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!found.valid()) return FailErrno("cannot open the memory that it is to share");
  if (!IsSharedAnonymousFile(found.get(), bytes))
    return Fail("it has replaced the memory that it was to share");
  const Fd file(open(PathToDescriptor(found.get()).c_str(), O_RDWR | O_CLOEXEC));

  constexpr int kProtection = PROT_READ | PROT_WRITE;
  PMUD_ASSIGN(MemoryMap<char> own,
              MapDescriptor<char>(-1, kPrivateBytes + bytes, kProtection,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
  char* shared = own.get() + kPrivateBytes;
  if (mmap(shared, bytes, kProtection, MAP_SHARED | MAP_FIXED, file.get(), 0) == MAP_FAILED)
    return FailErrno("cannot map the memory that it is to share");
  return SharedMemory(std::move(own), address);
}

OwnedMemories::OwnedMemories() {
  head_.list.next = &head_.list;
  head_.futex_offset = SharedMemory::kPrivateBytes;
  syscall(SYS_set_robust_list, &head_, sizeof head_);
}

OwnedMemories::~OwnedMemories() { syscall(SYS_set_robust_list, nullptr, sizeof head_); }

Result<> OwnedMemories::Add(const SharedMemory& memory) {
  if (count_ == kMaxOwnedMemories)
    return Fail("the limit is {} patched processes at once", WithCommas(kMaxOwnedMemories));
  ++count_;
  OwnerOf(memory) = gettid();
  LinkOf(memory)->next = head_.list.next;
  std::atomic_ref(head_.list.next) = LinkOf(memory);
  return Ok{};
}

void OwnedMemories::Remove(const SharedMemory& memory) {
  static_assert(PMUD_OWNER_DIED == FUTEX_OWNER_DIED);
  OwnerOf(memory) = PMUD_OWNER_DIED;
  for (robust_list* link = &head_.list; link->next != &head_.list; link = link->next) {
    if (link->next != LinkOf(memory)) continue;
    link->next = link->next->next;
    --count_;
    return;
  }
}

}  // namespace pmud
