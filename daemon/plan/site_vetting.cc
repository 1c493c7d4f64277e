#include "daemon/plan/site_vetting.h"

#include <algorithm>
#include <map>
#include <set>

namespace pmud {

Task<Result<>> VetSites(std::span<const ProbeSite> sites, Services& services) {
  if (!services.rights.is_confined()) co_return Ok{};
  std::map<int, std::set<std::pair<uint64_t, uint64_t>>> by_file;
  for (const ProbeSite& site : sites) by_file[site.file].emplace(site.offset, site.semaphore);
  for (const auto& [descriptor, offsets] : by_file) {
    PMUD_CO_ASSIGN(Fd copy, Duplicate(descriptor));
    PMUD_CO_ASSIGN(const auto file, CodeFile::Adopt(std::move(copy), "the probed file"));
    file->notes().stands_alone = true;
    sym::Question question;
    for (const auto& [offset, semaphore] : offsets) {
      question.mutable_vet()->add_instructions(offset);
      question.mutable_vet()->add_semaphores(semaphore);
    }
    SymbolizerClient checker(services.daemon_state.executor, services.rights);
    PMUD_CO_ASSIGN(const sym::Answer answer, co_await checker.Ask(*file, question));
    const auto& asked = question.vet().instructions();
    const auto doubtful = std::ranges::mismatch(asked, answer.vetted().instructions()).in1;
    if (doubtful != asked.end()) {
      co_return Fail(
          "the probed file by itself does not show a safe instruction at its offset {:#x}, and "
          "only root may rely on a debug file for that. Probe other functions, or run pmuclient "
          "with sudo.",
          *doubtful);
    }
  }
  co_return Ok{};
}

}  // namespace pmud
