#include "client/targets/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include <cstdlib>
#include <set>

#include "client/output/output.h"
#include "client/output/progress_bar.h"
#include "common/os/portable.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr const char* kDefaultTimeoutSeconds = "15";
// The first round fetches a file's own debug file. That may refer to one which it shares with other
// files, as dwz makes them, and the second round fetches that.
constexpr int kRounds = 2;

// Wraps libdebuginfod. It is loaded on demand, because linking it would slow every start by the
// time that curl takes to load.
class Downloader {
 public:
  static Result<std::unique_ptr<Downloader>> Start() {
    if (IsPortable()) {
      return Fail(
          "the portable pmuclient has no client for it. Fetch debug files with debuginfod-find, "
          "and give its cache to --debug-dir");
    }
    void* library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    if (library == nullptr) return Fail("{} is missing. Install libdebuginfod1", DEBUGINFOD_SONAME);
    setenv(DEBUGINFOD_TIMEOUT_ENV_VAR, kDefaultTimeoutSeconds, 0);
    std::unique_ptr<Downloader> self(new Downloader(library));
    if (!self->client_) return Fail("its library does not start");
    const auto set_progress =
        self->Function<decltype(debuginfod_set_progressfn)>("debuginfod_set_progressfn");
    set_progress(self->client_.get(), ShowProgress);
    return self;
  }

  // Returns an invalid descriptor if no server has it.
  Result<Fd> Fetch(const std::string& build_id, std::string_view name) {
    ProgressBar bar(fmt::format("debug info for {}", name));
    bar_ = &bar;
    const auto find = Function<decltype(debuginfod_find_debuginfo)>("debuginfod_find_debuginfo");
    const int result = find(client_.get(), reinterpret_cast<const unsigned char*>(build_id.data()),
                            static_cast<int>(build_id.size()), nullptr);
    bar_ = nullptr;
    if (result >= 0) return Fd(result);
    if (result == -ENOENT) return Fd();
    return Fail("{}. Check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT",
                result == -ETIME ? "the server is too slow" : ErrnoText(-result));
  }

 private:
  explicit Downloader(void* library)
      : library_(library),
        client_(Function<decltype(debuginfod_begin)>("debuginfod_begin")(),
                Function<decltype(debuginfod_end)>("debuginfod_end")) {}

  template <typename T>
  T* Function(const char* name) const {
    return reinterpret_cast<T*>(dlsym(library_, name));
  }

  static int ShowProgress(debuginfod_client* /*client*/, long done, long total) {
    if (bar_ != nullptr) bar_->Show(std::max(done, 0L), std::max(total, 0L));
    return 0;
  }

  // The bar of the download in progress, for ShowProgress.
  static inline ProgressBar* bar_ = nullptr;
  void* library_;
  std::unique_ptr<debuginfod_client, decltype(&debuginfod_end)> client_;
};

// Stops at the first failure, because each of the other files would only wait as long.
Result<> FetchAll(std::vector<FoundFile> files, const FileReading& reading) {
  std::unique_ptr<Downloader> downloader;
  for (int round = 0; round < kRounds && !files.empty(); ++round) {
    PMUD_ASSIGN(const std::vector<pb::InspectedFile> inspected, InspectFiles(files, reading));
    std::vector<FoundFile> with_new_debug_file;
    for (size_t i = 0; i < files.size(); ++i) {
      if (inspected[i].wanted_build_id().empty()) continue;
      if (!downloader) {
        PMUD_ASSIGN(downloader, Downloader::Start());
      }
      PMUD_ASSIGN(Fd fetched,
                  downloader->Fetch(inspected[i].wanted_build_id(), BaseName(files[i].path)));
      if (!fetched.valid()) continue;
      files[i].debug_files->push_back(std::move(fetched));
      with_new_debug_file.push_back(files[i]);
    }
    files = std::move(with_new_debug_file);
  }
  return Ok{};
}

}  // namespace

void FetchDebugFiles(const std::vector<FoundFile>& files, const FileReading& reading) {
  const char* servers = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
  if (servers == nullptr || Split(servers, ' ').empty()) return;
  std::set<int> seen;
  std::vector<FoundFile> distinct;
  for (const FoundFile& file : files) {
    const bool is_new = seen.insert(file.fd->get()).second;
    if (is_new) distinct.push_back(file);
  }
  const Result<> fetched = FetchAll(std::move(distinct), reading);
  if (!fetched.ok()) Say(fmt::format("going on without debuginfod: {}.", fetched.error().message));
}

}  // namespace pmud
