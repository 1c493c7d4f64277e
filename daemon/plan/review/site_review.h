// Checks one file's sites against the processes that will run them.
//
// The symbolizer sees only the file. Whether a probe is safe, and whether it sees the calls that
// the user means, also depends on the targets: they may have patched or moved the code, may use
// shadow stacks, or may take the function from another library.
//
//   auto review = co_await SiteReview::Begin(file, "libc", targets, rights, workers);
//   for (const sym::Site& site : sites) PMUD_CO_TRY(review->Admit(site, nullptr));
//   std::vector<std::string> notices = co_await review->Notices(loaded_files);
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/async/workers.h"
#include "daemon/plan/review/running_code.h"
#include "daemon/symbols/loaded_files.h"

namespace pmud {

// If there are no targets, the review covers every process that the caller may trace.
struct ReviewedTargets {
  std::vector<pid_t> all;
  // This leaves out a command that has yet to exec its program. Such a process has its environment
  // already, but not its code.
  std::vector<pid_t> running;
};

class SiteReview {
 public:
  // Reads the targets' memory on a worker thread. `label` is the file as the user wrote it.
  static Task<std::unique_ptr<SiteReview>> Begin(const CodeFile& file, std::string label,
                                                 const ReviewedTargets& targets,
                                                 const Rights& rights, Workers& workers);

  // Fails if the site must not be probed, with a message that completes "cannot probe f: ".
  // `body` is null unless the site's exits are to be probed too.
  Result<> Admit(const sym::Site& site, const sym::Body* body);

  // Returns what the user should know about the sites that were admitted.
  Task<std::vector<std::string>> Notices(LoadedFiles& loaded);

 private:
  SiteReview(const CodeFile& file, std::string label, const ReviewedTargets& targets,
             const Rights& rights);

  std::optional<pid_t> WhoPatched(const sym::Site& site, const sym::Body* body) const;
  Task<> AddInterpositionNotices(LoadedFiles& loaded, std::vector<std::string>& notices);

  const CodeFile& file_;
  std::string label_;
  size_t target_count_;
  RunningCode running_code_;
  std::optional<pid_t> shadow_stack_user_;

  // The rest is collected by Admit, for the notices.
  struct MissedCalls {
    std::set<std::string> functions;
    std::set<std::string> pids;
  };
  std::map<std::string_view, MissedCalls> missed_by_reason_;
  std::set<std::string> functions_probed_at_calls_;
  std::map<std::string, std::string> function_by_exported_symbol_;
};

}  // namespace pmud
