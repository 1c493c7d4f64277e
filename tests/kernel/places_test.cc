// FILE is the copy that the target has or will load, wherever the target lives.
#include <elf.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <sstream>

#include "common/os/process.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Places : public KernelTest {
 protected:
  // A root with the puppet and a libc.
  void MakeImage() const {
    Shell(fmt::format(
        "mkdir -p image/app image/usr/lib/debug/app upper work root; cp -L --parents {} {} image",
        kLibc, kLoader));
    CopyIn(Program("puppet"), "image/app/puppet");
  }
};

TEST_F(Places, AChrootOnOverlayfsInItsOwnPidSpaceKeepsItsNamesThoughItsLibraryIsReplaced) {
  MakeImage();
  const std::string start =
      "cd $0; mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work layers root; exec "
      "chroot root /app/puppet";
  Puppet contained({"unshare", "--mount", "--pid", "--fork", "sh", "-ec", start, Path("")});
  Puppet outsider({Path("image/app/puppet")});
  const std::string pid = std::to_string(ListDescendants({contained.pid()}).at(0));
  Shell(fmt::format("cd /proc/{}/root; cp {} new; mv new .{}", pid, Program("libfirst.so"), kLibc));

  Tracer tracer(JsonClient({"probe", "libc:puts", "/app/puppet:f", "-p", pid}));
  contained.Do("f 2");
  outsider.Do("f 5");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("f", 2), Pair("puts", 1)));
  EXPECT_EQ(trace.CompleteStacks(), 3);
  EXPECT_THAT(trace.samples.at(2).FunctionsUpTo("main"), ElementsAre("puts", "obey", "main"));
  EXPECT_EQ(std::to_string(trace.samples[0].pid), pid);
}

TEST_F(Places, AContainersOwnDebugFilesAreFound) {
  MakeImage();
  Shell(R"(cd image; mkdir old
    objcopy --only-keep-debug app/puppet usr/lib/debug/app/puppet.debug
    strip app/puppet
    objcopy --add-gnu-debuglink=usr/lib/debug/app/puppet.debug app/puppet)");
  Puppet contained({"unshare", "--mount", "sh", "-ec",
                    "cd $0; mount --bind image root; cd root; pivot_root . old; exec /app/puppet",
                    Path("")});
  Tracer tracer(JsonClient({"probe", "puppet:f", "-p", contained.pid_text()}));
  contained.Do("f 1");
  EXPECT_THAT(tracer.Stop().samples.at(0).Functions(), Contains("main"));
}

TEST_F(Places, ALibraryThatIsLoadedLaterIsFoundWhereTheTargetWillLook) {
  Shell("mkdir plugins elsewhere");
  CopyIn(Program("libfirst.so"), "plugins/libplugin.so");
  CopyIn(Program("libfirst.so"), "elsewhere/libplugin.so");
  const std::string program = CopyIn(Program("puppet_with_run_path"), "program");
  for (const auto& [environment, folder] :
       {std::pair(Words{}, "plugins"),
        {Words{"LD_LIBRARY_PATH=" + Path("elsewhere")}, "elsewhere"}}) {
    Puppet puppet(environment + Words{program});
    Tracer tracer(JsonClient({"probe", "libplugin:enter", "-p", puppet.pid_text()}));
    puppet.Do("plugin libplugin.so");
    EXPECT_EQ(tracer.Stop().samples.at(0).stack.at(0).module, Path(folder) + "/libplugin.so");
  }
  Child client(JsonClient({"probe", "libplugin:enter", "--", program}));
  client.Write("plugin libplugin.so\n");
  EXPECT_EQ(ParseTrace(client.Finish()).CompleteStacks(), 1);
}

TEST_F(Places, FollowHasTheCopyThatAnExistingDescendantMaps) {
  CopyIn(kLibc, "libc.so.6");
  Puppet parent({"sh", "-c", "LD_LIBRARY_PATH=$1 $0; true", Program("puppet"), Path("")});
  Tracer tracer(JsonClient({"probe", "libc:puts", "-p", parent.pid_text(), "--follow"}));
  parent.Do("f 1");
  EXPECT_EQ(tracer.Stop().samples.at(0).stack.at(0).module, Path("libc.so.6"));
}

// Below the test's own cgroup, which a namespace makes the root of the mount.
TEST_F(Places, ACgroupHasItsProcessesAsTheyComeAndGo) {
  const std::string name =
      "groups/" + std::filesystem::path(Path("")).parent_path().filename().native();
  Shell("mkdir groups; unshare --cgroup mount -t cgroup2 none groups; mkdir -p " + name + "/below");
  {
    // The probe is in every process that runs the file, so other tests must not.
    Puppet member({OwnProgram("puppet")});
    Puppet later({OwnProgram("puppet")});
    const auto move = [&](const Puppet& puppet, const std::string& to) {
      Shell(fmt::format("echo {} > {}/cgroup.procs", puppet.pid(), to));
    };
    move(member, name + "/below");
    Tracer tracer(JsonClient({"stat", "puppet:f", "--cgroup", Path(name), "--by", "pid"}));
    member.Do("f 1");
    later.Do("f 20");
    move(later, name);
    move(member, "groups");
    member.Do("f 300");
    later.Do("f 4000");
    EXPECT_THAT(tracer.Stop().HitsByPid(),
                UnorderedElementsAre(Pair(member.pid(), 1), Pair(later.pid(), 4000)));
  }
  Shell(fmt::format("rmdir {0}/below {0}; umount groups", name));
  EXPECT_THAT(RunClient({"stat", "libc:malloc", "--cgroup", "/usr"}).err,
              HasSubstr("is not a cgroup"));
}

TEST_F(Places, A32BitOrForeignFileIsRefused) {
  Shell("echo data > data; objcopy -I binary -O elf32-little data small.so");
  EXPECT_THAT(RunClient({"probe", Path("small.so") + ":f"}).err, HasSubstr("is a 32-bit file"));
  std::string foreign = ReadWhole(Program("chain"));
  foreign[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_PPC64);
  WriteWhole(Path("foreign"), foreign);
  EXPECT_THAT(RunClient({"probe", Path("foreign") + ":c"}).err, HasSubstr("for another processor"));
}

TEST_F(Places, DamagedDebugInfoCostsAtMostOneSymbolizer) {
  const std::string whole = ReadWhole(Program("clones"));
  const std::string sections = RunCommand({"objdump", "-h", Program("clones")}).out;
  std::istringstream line(sections.substr(sections.find(".debug_info")));
  std::string skipped;
  size_t start = 0;
  line >> skipped >> skipped >> skipped >> skipped >> std::hex >> start;
  std::mt19937 random(5);  // NOLINT(cert-msc51-cpp)
  constexpr size_t kFiles = 12;
  for (size_t i = 0; i < kFiles; ++i) {
    std::string damaged = whole;
    for (int k = 0; k < 12; ++k) damaged.at(start + random() % 5000) = static_cast<char>(random());
    WriteWhole(Path("damaged"), damaged);
    EXPECT_LE(RunClient({"explain", Path("damaged") + ":*", "--args", "-r"}).status, 2);
  }
  EXPECT_EQ(ProbeProgram("clones", "twice_inlined").CompleteStacks(), 100);
  EXPECT_LE(CountOf(EndDaemon(SIGTERM).err, "pmud: the symbolizer"), kFiles);
}

}  // namespace
}  // namespace pmud::test
