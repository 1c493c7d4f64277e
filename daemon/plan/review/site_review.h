// Holds one file's sites against the processes that will run them.
//
// The symbolizer sees only the file. Whether a probe there is safe, and whether it sees the calls
// that the user means, also depends on what the targets have made of that file, and on what else
// they have loaded.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/plan/instrumentation.h"
#include "daemon/plan/review/running_code.h"
#include "daemon/state/services.h"
#include "daemon/symbols/loaded_files.h"

namespace pmud {

class SiteReview {
 public:
  // No targets means every process. `label` is the file as the user wrote it.
  static Task<std::unique_ptr<SiteReview>> Begin(const CodeFile& file, std::string label,
                                                 const std::vector<TargetProcess>& targets,
                                                 Services& services);

  // `body` is null unless the site's exits are to be probed. The error completes "cannot probe f:
  // ".
  Result<> Admit(const sym::Site& site, const sym::Body* body);

  // What to tell the user of the sites that were admitted.
  Task<std::vector<std::string>> Notices(LoadedFiles& loaded);

 private:
  SiteReview(const CodeFile& file, std::string label, const std::vector<TargetProcess>& targets,
             const Rights& rights);

  const CodeFile& file_;
  std::string label_;
  size_t target_count_;
  RunningCode running_;
  std::optional<pid_t> shadow_stack_user_;

  struct Missed {
    std::set<std::string> functions;
    std::set<std::string> pids;
  };
  std::map<std::string_view, Missed> missed_;  // by the reason
  std::set<std::string> on_calls_;
  std::map<std::string, std::string> exported_;  // each function's name, by its symbol
};

}  // namespace pmud
