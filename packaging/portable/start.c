// The first code that runs in a program of the portable archive.
//
// The kernel finds a program's loader only by an absolute path, but the archive may be unpacked
// anywhere. So these programs name no loader. This code maps the archive's own, from ../lib/pmud,
// and starts it just as the kernel would have. The process is then like any other: it has its own
// name, /proc/self/exe is the program, and the loader finds the libraries through $ORIGIN.
//
// Until the loader has run, there is no libc and no pointer in the program's data is valid.
#include <elf.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <nss.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)
// It returns a negated errno on failure.
long pmud_system_call(long number, long a, long b, long c, long d, long e, long f);
// The linker defines these: the program's first byte, and the entry of an ordinary program.
extern const Elf64_Ehdr program_header __asm__("__ehdr_start");
extern void ordinary_entry(void) __asm__("_start");
#pragma GCC visibility pop

enum { kMaxSegments = 32 };

// Stands for the "L" of a variable that the loader must not see.
static const char kHidden = '\1';

static char loader_path[PATH_MAX + sizeof PMUD_LOADER_FROM_BIN];
static Elf64_Phdr program_segments[kMaxSegments];

static void Say(const char* text) {
  long length = 0;
  while (text[length] != '\0') ++length;
  pmud_system_call(SYS_write, STDERR_FILENO, (long)text, length, 0, 0, 0);
}

static void Require(bool condition, const char* problem, const char* advice) {
  if (condition) return;
  Say("pmud: ");
  Say(problem);
  Say(loader_path);
  Say(advice);
  pmud_system_call(SYS_exit_group, 1, 0, 0, 0, 0, 0);
}

static void RequireOfLoader(bool condition) {
  Require(condition, "cannot load ",
          ". Unpack the whole archive where programs may run, and leave this one in its bin.\n");
}

static void FindLoader(void) {
  long length = pmud_system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe",
                                 (long)loader_path, PATH_MAX, 0, 0);
  Require(length > 0, "cannot find its own folder", ". Mount /proc.\n");
  while (length > 0 && loader_path[length - 1] != '/') --length;
  for (size_t i = 0; i < sizeof PMUD_LOADER_FROM_BIN; ++i)
    loader_path[length + i] = PMUD_LOADER_FROM_BIN[i];
}

static void ReadLoader(long file, void* to, long size, Elf64_Off offset) {
  RequireOfLoader(pmud_system_call(SYS_pread64, file, (long)to, size, (long)offset, 0, 0) == size);
}

static Elf64_Addr Map(Elf64_Addr address, size_t size, int protection, int flags, long file,
                      Elf64_Off offset) {
  const long mapped = pmud_system_call(SYS_mmap, (long)address, (long)size, protection,
                                       MAP_PRIVATE | flags, file, (long)offset);
  RequireOfLoader(mapped >= 0);
  return mapped;
}

// What a segment has beyond its bytes in the file must be zero. The memory beneath it already is.
static void MapSegment(long file, const Elf64_Phdr* segment, Elf64_Addr base, size_t page_size) {
  int protection = PROT_READ;
  if (segment->p_flags & PF_W) protection |= PROT_WRITE;
  if (segment->p_flags & PF_X) protection |= PROT_EXEC;
  const Elf64_Addr start = base + segment->p_vaddr;
  const size_t lead = start % page_size;
  Map(start - lead, lead + segment->p_filesz, protection, MAP_FIXED, file,
      segment->p_offset - lead);
  if (segment->p_memsz == segment->p_filesz) return;
  for (Elf64_Addr at = start + segment->p_filesz; at % page_size != 0; ++at) *(char*)at = 0;
}

// Returns the address of the loader's first byte.
static Elf64_Addr MapLoader(size_t page_size) {
  const long file = pmud_system_call(SYS_openat, AT_FDCWD, (long)loader_path, O_RDONLY, 0, 0, 0);
  Elf64_Ehdr header;
  ReadLoader(file, &header, sizeof header, 0);
  RequireOfLoader(header.e_machine == program_header.e_machine && header.e_phnum <= kMaxSegments);
  Elf64_Phdr segments[kMaxSegments];
  ReadLoader(file, segments, (long)(header.e_phnum * sizeof *segments), header.e_phoff);

  size_t size = 0;
  for (int i = 0; i < header.e_phnum; ++i) {
    if (segments[i].p_type == PT_LOAD) size = segments[i].p_vaddr + segments[i].p_memsz;
  }
  const Elf64_Addr base = Map(0, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < header.e_phnum; ++i) {
    if (segments[i].p_type == PT_LOAD) MapSegment(file, &segments[i], base, page_size);
  }
  pmud_system_call(SYS_close, file, 0, 0, 0, 0, 0);
  return base;
}

static void DescribeData(Elf64_Phdr* segment, Elf64_Word type, const void* data, size_t size) {
  segment->p_type = type;
  segment->p_flags = PF_R;
  segment->p_vaddr = (Elf64_Addr)data - (Elf64_Addr)&program_header;
  segment->p_memsz = size;
}

// The loader expects two segments that the program lacks: one that locates the table of segments,
// and one that has the loader's path. This makes a table with both, and returns its length.
static int ListProgramSegments(void) {
  const Elf64_Phdr* in_file = (Elf64_Phdr*)((Elf64_Addr)&program_header + program_header.e_phoff);
  int count = 2;
  for (int i = 0; i < program_header.e_phnum; ++i) {
    if (in_file[i].p_type != PT_PHDR) program_segments[count++] = in_file[i];
  }
  DescribeData(&program_segments[0], PT_PHDR, program_segments, count * sizeof(Elf64_Phdr));
  DescribeData(&program_segments[1], PT_INTERP, loader_path, sizeof loader_path);
  return count;
}

static bool StartsWith(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
  return *prefix == '\0';
}

// The kernel gives every process each of the entries that are asked for here.
static uint64_t* Entry(Elf64_auxv_t* entries, uint64_t type) {
  while (entries->a_type != type) ++entries;
  return &entries->a_un.a_val;
}

// `stack` is as the kernel made it: the count of arguments, the arguments, the environment, and the
// auxiliary vector. Returns the address at which the loader starts.
Elf64_Addr pmud_prepare_loader(long* stack) {
  char** variable = (char**)&stack[1 + stack[0] + 1];
  for (; *variable != NULL; ++variable) {
    // These name libraries that are built for the host's libc, and meant for the traced command.
    if (StartsWith(*variable, "LD_PRELOAD=") || StartsWith(*variable, "LD_AUDIT="))
      **variable = kHidden;
  }
  Elf64_auxv_t* entries = (Elf64_auxv_t*)(variable + 1);
  // Anybody could link such a program into a folder that has a loader of their own.
  Require(*Entry(entries, AT_SECURE) == 0, "a portable program may not be setuid",
          " or have capabilities. Run it with sudo.\n");

  FindLoader();
  const Elf64_Addr loader = MapLoader(*Entry(entries, AT_PAGESZ));
  *Entry(entries, AT_BASE) = loader;
  *Entry(entries, AT_PHNUM) = ListProgramSegments();
  *Entry(entries, AT_PHDR) = (Elf64_Addr)program_segments;
  *Entry(entries, AT_ENTRY) = (Elf64_Addr)ordinary_entry;
  return loader + ((const Elf64_Ehdr*)loader)->e_entry;
}

// This runs after the loader, and before main.
__attribute__((constructor)) static void FinishStart(void) {
  for (char** variable = environ; *variable != NULL; ++variable) {
    if (**variable == kHidden && StartsWith(*variable + 1, "D_")) **variable = 'L';
  }
  // The host's nsswitch.conf may name modules, which are built for the host's libc.
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("group", "files");
}
