#include "client/targets/search/spec_search.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/output/output.h"
#include "client/targets/debuginfod.h"
#include "client/targets/search/matching_files.h"
#include "client/targets/search/spec_shape.h"
#include "common/interpreters.h"
#include "common/limits.h"
#include "common/near_matches.h"
#include "common/text.h"

namespace pmud {
namespace {

using Files = std::vector<FoundFile>;

// A SPEC whose files are still to be chosen.
struct Search {
  std::string spec;
  std::string where;
  // If so, every candidate that has the WHERE is meant. Otherwise the loader's rules choose.
  bool has_file_glob = false;
  Files candidates;
  // The key is the file's descriptor. A file that cannot be read has no entry.
  std::map<const Fd*, pb::Finding> findings;

  pb::Finding::Kind KindIn(const FoundFile& file) const {
    const auto found = findings.find(file.fd.get());
    return found == findings.end() ? pb::Finding::KIND_ABSENT : found->second.kind();
  }

  Files Having(const Files& files) const {
    Files having;
    for (const FoundFile& file : files) {
      if (KindIn(file) != pb::Finding::KIND_ABSENT) having.push_back(file);
    }
    return having;
  }
};

Files CandidatesOfAll(const std::vector<Search*>& searches) {
  Files files;
  std::set<const Fd*> seen;
  for (const Search* search : searches) {
    for (const FoundFile& file : search->candidates) {
      if (seen.insert(file.fd.get()).second) files.push_back(file);
    }
  }
  return files;
}

// One request does for all of the searches, because each request may have to start a daemon.
Result<> AskForFindings(const std::vector<Search*>& searches, bool is_thorough,
                        const FileReading& reading) {
  if (searches.empty()) return Ok{};
  pb::InspectRequest request;
  request.set_is_thorough(is_thorough);
  for (const Search* search : searches) request.add_wheres(search->where);
  const Files files = CandidatesOfAll(searches);
  PMUD_ASSIGN(const std::vector<pb::InspectedFile> answers, InspectFiles(files, reading, request));
  for (size_t i = 0; i < files.size(); ++i) {
    const auto& findings = answers[i].findings();
    if (findings.size() != request.wheres_size()) continue;
    for (int j = 0; j < findings.size(); ++j)
      searches[j]->findings[files[i].fd.get()] = findings[j];
  }
  return Ok{};
}

// A call by name goes to the program's own function, or else to the first that is exported.
// `files` are one target's, in the loader's order.
const FoundFile* FileThatGetsCalls(const Search& search, const Files& files) {
  for (const FoundFile& file : files) {
    const pb::Finding::Kind kind = search.KindIn(file);
    const bool is_program = &file == &files.front();
    if (kind == pb::Finding::KIND_EXPORTED || (kind == pb::Finding::KIND_PRIVATE && is_program))
      return &file;
  }
  return nullptr;
}

// The loader has private copies of many of libc's functions, which nobody means by their names.
Files WithoutLoaderUnlessAlone(Files files) {
  const auto is_loader = [](const FoundFile& file) {
    return IsLoader(file.path) && !IsMuslLoader(file.path);
  };
  if (!std::ranges::all_of(files, is_loader)) std::erase_if(files, is_loader);
  return files;
}

class SpecSearcher {
 public:
  explicit SpecSearcher(FileFinder& finder) : finder_(finder) {}

  Result<> Add(const std::string& spec) {
    if (searches_.contains(spec)) return Ok{};
    Search search{.spec = spec, .where = spec, .has_file_glob = !LacksFile(spec)};
    if (search.has_file_glob) {
      const size_t separator = SeparatorOf(spec);
      const std::string glob = spec.substr(0, separator);
      search.where = spec.substr(separator + 1);
      if (IsFileGlob(glob)) {
        PMUD_ASSIGN(search.candidates, FilesMatching(glob, finder_));
      } else {
        PMUD_ASSIGN(const FoundSpec named, finder_.Find(spec));
        if (!AreDifferentLibraries(named.files)) return Ok{};
        search.candidates = named.files;
      }
    } else {
      if (targets_.empty()) {
        targets_ = finder_.FilesOfEachTarget();
        PMUD_ASSIGN(files_of_targets_, AllFilesOfTargets(finder_));
      }
      search.candidates = files_of_targets_;
    }
    if (searches_.size() == kMaxSearchedSpecs) {
      return Fail("more than the limit of {} SPECs name no single file. Write FILE: before them.",
                  WithCommas(kMaxSearchedSpecs));
    }
    searches_.emplace(spec, std::move(search));
    return Ok{};
  }

  // Symbols are quick to read, and they settle most names. They are asked first for another reason
  // too: a program often has an inlined wrapper with the name of a library's function.
  Result<> Run() {
    std::vector<Search*> by_symbols;
    for (auto& [spec, search] : searches_) {
      if (!search.has_file_glob) by_symbols.push_back(&search);
    }
    PMUD_TRY(AskForFindings(by_symbols, /*is_thorough=*/false, finder_.reading()));

    std::vector<Search*> open;
    for (auto& [spec, search] : searches_) {
      const auto settles = [&own = search](const Files& files) {
        return FileThatGetsCalls(own, files) != nullptr;
      };
      if (search.has_file_glob || std::ranges::none_of(targets_, settles)) open.push_back(&search);
    }
    if (!open.empty()) FetchDebugFiles(CandidatesOfAll(open), finder_.reading());
    return AskForFindings(open, /*is_thorough=*/true, finder_.reading());
  }

  Result<std::vector<FoundSpec>> Resolve(const std::string& spec) {
    const auto entry = searches_.find(spec);
    if (entry == searches_.end()) return FindNamedFile(spec);
    const Search& search = entry->second;
    const Files having = search.Having(search.candidates);
    if (having.empty()) return FindOtherMeaning(search);
    if (search.has_file_glob) return SpecsOf(search, having);

    const Files meant = WithoutLoaderUnlessAlone(having);
    if (HasWildcards(search.where) || spec.starts_with("usdt:")) return SpecsOf(search, meant);
    const Files chosen = ChooseAsLoaderWould(search, meant);
    NoteNamesakes(search, chosen, meant);
    return SpecsOf(search, chosen);
  }

 private:
  Result<std::vector<FoundSpec>> FindNamedFile(const std::string& spec) {
    PMUD_ASSIGN(FoundSpec found, finder_.Find(spec));
    return std::vector{std::move(found)};
  }

  // If no call by name can reach any of them, each is as likely to be meant as the others.
  Files ChooseAsLoaderWould(const Search& search, const Files& having) const {
    Files chosen;
    for (const Files& files : targets_) {
      const FoundFile* called = FileThatGetsCalls(search, files);
      for (const FoundFile& file : called != nullptr ? Files{*called} : files) {
        if (Includes(having, file) && !Includes(chosen, file)) chosen.push_back(file);
      }
    }
    return chosen.empty() ? having : chosen;
  }

  static void NoteNamesakes(const Search& search, const Files& chosen, Files others) {
    std::erase_if(others, [&](const FoundFile& file) { return Includes(chosen, file); });
    if (others.empty()) return;
    Say(fmt::format(
        "{0} means the one in {1}. There is another in {2}, and '*:{0}' means them all.",
        search.where, SeveralFiles(chosen), SeveralFiles(others)));
  }

  // Files of one name, such as two targets' copies of libc, share a FoundSpec.
  static std::vector<FoundSpec> SpecsOf(const Search& search, const Files& files) {
    std::vector<FoundSpec> specs;
    for (const FoundFile& file : files) {
      const std::string label = ShortNameOf(file);
      auto spec = std::ranges::find(specs, label, &FoundSpec::label);
      if (spec == specs.end()) spec = specs.insert(spec, {.label = label, .where = search.where});
      spec->files.push_back(file);
      spec->was_searched_for = true;
      spec->is_one_of_several = files.size() > 1;
    }
    return specs;
  }

  // In usdt:A:B, bpftrace takes A for the file, where pmud has taken it for the provider.
  Result<std::vector<FoundSpec>> FindOtherMeaning(const Search& search) {
    const std::vector<std::string_view> parts = Split(search.spec, ':');
    if (parts.size() == 3 && parts[0] == "usdt") {
      const auto is_named = [&](const FoundFile& file) {
        return NamesLibrary(parts[1], BaseName(file.path));
      };
      if (std::ranges::any_of(search.candidates, is_named))
        return FindNamedFile(fmt::format("{}:usdt:{}", parts[1], parts[2]));
    }
    return NoFileHas(search);
  }

  static Error NoFileHas(const Search& search) {
    const bool is_file = !search.has_file_glob && !IsScript(search.spec);
    if (is_file)
      return Fail("{0} is a file. Add a function, as in {0}:main or '{0}:*'.", search.spec);

    NearMatches near(search.where);
    std::string advice = "If it is in a library that is loaded later, name that as FILE:WHERE.";
    for (const FoundFile& file : search.candidates) {
      const auto finding = search.findings.find(file.fd.get());
      if (finding == search.findings.end()) continue;
      for (const std::string& name : finding->second.similar_names()) near.Consider(name);
    }
    if (search.has_file_glob) advice = "See what one has with: pmuclient list FILE";
    advice = AdviceForInterpreter(ShortNameOf(search.candidates.front())).value_or(advice);
    return Fail("there is no \"{}\" in {}. {}", search.where, SeveralFiles(search.candidates),
                near.Suggestion(advice));
  }

  FileFinder& finder_;
  // These two are filled in for the first SPEC that has no FILE.
  std::vector<Files> targets_;
  Files files_of_targets_;
  std::map<std::string, Search> searches_;  // The key is the SPEC.
};

}  // namespace

Result<std::vector<FoundSpec>> FindSpecs(const std::vector<std::string>& specs,
                                         FileFinder& finder) {
  SpecSearcher searcher(finder);
  for (const std::string& spec : specs) PMUD_TRY(searcher.Add(spec));
  PMUD_TRY(searcher.Run());
  std::vector<FoundSpec> all;
  for (const std::string& spec : specs) {
    PMUD_ASSIGN(const std::vector<FoundSpec> found, searcher.Resolve(spec));
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

}  // namespace pmud
