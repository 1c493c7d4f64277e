#include "client/targets/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include <cstdlib>
#include <set>

#include "client/output/output.h"
#include "client/output/progress_bar.h"
#include "client/targets/inspect.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr const char* kDefaultTimeoutSeconds = "15";
// A file's own debug file, and then the one that it shares with others.
constexpr int kRounds = 2;

// Loaded on demand, because linking it would slow every start by the time that curl takes to load.
class Downloader {
 public:
  static Result<std::unique_ptr<Downloader>> Start() {
    void* library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    if (library == nullptr) return Fail("{} is missing. Install libdebuginfod1", DEBUGINFOD_SONAME);
    setenv(DEBUGINFOD_TIMEOUT_ENV_VAR, kDefaultTimeoutSeconds, 0);
    std::unique_ptr<Downloader> self(new Downloader(library));
    if (!self->client_) return Fail("its library does not start");
    self->Function<decltype(debuginfod_set_progressfn)>("debuginfod_set_progressfn")(
        self->client_.get(), ShowProgress);
    return self;
  }

  // An invalid descriptor if no server has it.
  Result<Fd> Fetch(const std::string& build_id, std::string_view name) {
    ProgressBar bar(fmt::format("debug info for {}", name));
    bar_ = &bar;
    const int result = Function<decltype(debuginfod_find_debuginfo)>("debuginfod_find_debuginfo")(
        client_.get(), reinterpret_cast<const unsigned char*>(build_id.data()),
        static_cast<int>(build_id.size()), nullptr);
    bar_ = nullptr;
    if (result >= 0 || result == -ENOENT) return Fd(std::max(result, -1));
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

  static inline ProgressBar* bar_ = nullptr;
  void* library_;
  std::unique_ptr<debuginfod_client, decltype(&debuginfod_end)> client_;
};

Result<> FetchAll(std::vector<FoundFile> files, const std::string& socket) {
  std::unique_ptr<Downloader> downloader;
  for (int round = 0; round < kRounds && !files.empty(); ++round) {
    PMUD_ASSIGN(const std::vector<pb::InspectedFile> inspected, Inspect(files, socket));
    std::vector<FoundFile> improved;
    for (size_t i = 0; i < files.size(); ++i) {
      if (inspected[i].wanted_build_id().empty()) continue;
      if (!downloader) {
        PMUD_ASSIGN(downloader, Downloader::Start());
      }
      PMUD_ASSIGN(Fd fetched,
                  downloader->Fetch(inspected[i].wanted_build_id(), BaseName(files[i].path)));
      if (!fetched.valid()) continue;
      files[i].debug_files->push_back(std::move(fetched));
      improved.push_back(files[i]);
    }
    files = std::move(improved);
  }
  return Ok{};
}

}  // namespace

void FetchDebugFiles(const std::vector<FoundFile>& files, const std::string& socket) {
  const char* servers = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
  if (servers == nullptr || Split(servers, ' ').empty()) return;
  std::set<int> seen;
  std::vector<FoundFile> distinct;
  std::copy_if(files.begin(), files.end(), std::back_inserter(distinct),
               [&](const FoundFile& file) { return seen.insert(file.fd->get()).second; });
  // After one failure the rest would only wait as long.
  if (const Result<> fetched = FetchAll(std::move(distinct), socket); !fetched.ok()) {
    Say(fmt::format("going on without debuginfod: {}.", fetched.error().message));
  }
}

}  // namespace pmud
