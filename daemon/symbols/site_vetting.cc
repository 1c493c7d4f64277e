#include "daemon/symbols/site_vetting.h"

#include <algorithm>

#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

Task<Result<>> VetSitesByFile(SitesByFile sites, const Rights& rights) {
  const Executor executor = co_await boost::asio::this_coro::executor;
  for (const auto& [descriptor, sites_of_file] : sites) {
    PMUD_CO_ASSIGN(Fd copy, Duplicate(descriptor));
    PMUD_CO_ASSIGN(const auto file, CodeFile::Adopt(std::move(copy), "the probed file"));
    file->notes().ignores_debug_files = true;
    sym::Question question;
    for (const SiteToVet& site : sites_of_file) {
      question.mutable_vet()->add_instructions(site.instruction);
      question.mutable_vet()->add_semaphores(site.semaphore);
    }
    SymbolizerClient fresh_symbolizer(executor, rights);
    PMUD_CO_ASSIGN(const sym::Answer answer, co_await fresh_symbolizer.Ask(*file, question));

    // The answer lists the safe sites, in the order of the question.
    const auto& asked = question.vet().instructions();
    const auto first_unsafe = std::ranges::mismatch(asked, answer.vetted().instructions()).in1;
    if (first_unsafe != asked.end()) {
      co_return Fail(
          "the probed file by itself does not show a safe instruction at its offset {:#x}, and "
          "only root may rely on a debug file for that. Probe other functions, or run pmuclient "
          "with sudo.",
          *first_unsafe);
    }
  }
  co_return Ok{};
}

}  // namespace pmud
