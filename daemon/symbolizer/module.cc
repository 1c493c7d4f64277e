#include "daemon/symbolizer/module.h"

#include <algorithm>
#include <set>

#include "common/limits.h"
#include "common/text.h"
#include "daemon/symbolizer/frame_rules.h"

namespace pmud {
namespace {

// "a, b, c and 7 more"
std::string Several(const std::vector<std::string>& names) {
  constexpr size_t kShown = 5;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i)
    text += (i > 0 ? ", " : "") + names[i];
  if (names.size() > kShown) text += fmt::format(" and {} more", WithCommas(names.size() - kShown));
  return text;
}

// What a user should hear about the functions that a SPEC matched.
struct Caveats {
  std::vector<std::string> refused;
  std::string first_refusal;
  std::vector<std::string> repeating;
  std::vector<std::string> split;

  void Refuse(std::string_view label, const Function& function, const Error& why) {
    if (refused.empty()) {
      first_refusal = fmt::format("cannot probe {}:{}: {}", label, function.name, why.message);
    }
    refused.push_back(function.name);
  }

  std::vector<std::string> Notices(std::string_view label) const {
    std::vector<std::string> notices;
    if (!refused.empty()) {
      notices.push_back(
          fmt::format("{}: left out {} that cannot be probed: {}. Name one to see why.", label,
                      Counted(refused.size(), "function"), Several(refused)));
    }
    if (!repeating.empty()) {
      notices.push_back(
          fmt::format("{}: a loop leads back to the first instruction of {}, so one call may give "
                      "several hits.",
                      label, Several(repeating)));
    }
    if (!split.empty()) {
      notices.push_back(
          fmt::format("{}: the compiler split {}, so calls from the same source file may be "
                      "inlined and missed.",
                      label, Several(split)));
    }
    return notices;
  }
};

}  // namespace

Module::Module(ElfFile file, std::string path)
    : file_(std::move(file)),
      debug_files_(file_, std::move(path)),
      eh_frame_(dwarf_getcfi_elf(file_.get()), dwarf_cfi_end) {}

sym::Loaded Module::Status() const {
  sym::Loaded status;
  status.set_build_id(std::string(file_.BuildId()));
  for (std::string& path : debug_files_.WantedPaths()) status.add_wanted_paths(std::move(path));
  return status;
}

Result<> Module::AddDebugFile(Fd file, std::string_view path) {
  PMUD_TRY(debug_files_.Add(std::move(file), path));
  debug_info_.reset();
  planner_.reset();
  index_.reset();
  symbols_.reset();
  return Ok{};
}

void Module::Prepare(bool with_debug_info) {
  // Without .eh_frame_hdr, libdw reads all of .eh_frame as it looks for an address that is not
  // there.
  RuleFromCfi(eh_frame_.get(), 0);
  if (!with_debug_info) return;
  symbols();
  debug_info();
}

const SymbolTable& Module::symbols() {
  return symbols_ ? *symbols_ : symbols_.emplace(file_, debug_files_.separate());
}

DebugInfo& Module::debug_info() {
  return debug_info_ ? *debug_info_
                     : debug_info_.emplace(debug_files_.with_dwarf(), debug_files_.shared());
}

Result<Matches> Module::Find(const sym::Match& match) {
  if (!index_) index_.emplace(symbols());
  return index_->Find(match.where(), match.label());
}

Result<EntrySite> Module::PlanSite(const Function& function) {
  if (function.symbol->is_ifunc) {
    return Fail(
        "it is an IFUNC, whose symbol only picks the code to run. Probe the variants, which debug "
        "symbols name, as in 'libc:__strlen_*'.");
  }
  if (!planner_) planner_.emplace(file_, symbols());
  return planner_->Plan(*function.symbol);
}

Result<sym::Sites> Module::Resolve(const sym::Match& match) {
  PMUD_ASSIGN(const Matches matches, Find(match));
  sym::Sites sites;
  Caveats caveats;
  const Symbol* previous = nullptr;
  for (const Function& function : matches.functions) {
    if (previous != nullptr && previous->address == function.symbol->address) continue;
    previous = function.symbol;
    const Result<EntrySite> site = PlanSite(function);
    if (!site.ok()) {
      caveats.Refuse(match.label(), function, site.error());
      continue;
    }
    if (site->may_repeat) caveats.repeating.push_back(function.name);
    if (function.is_split) caveats.split.push_back(function.name);
    sym::Site& out = *sites.add_sites();
    out.set_function(function.name.substr(0, kMaxNameBytes));
    out.set_offset(static_cast<uint64_t>(*file_.OffsetOf(site->address)));
    out.set_moved_by(site->address - function.symbol->address);
  }
  if (sites.sites().empty()) return Error{caveats.first_refusal};
  for (std::string& notice : caveats.Notices(match.label())) sites.add_notices(std::move(notice));
  return sites;
}

Result<sym::Names> Module::List(const sym::Match& match) {
  PMUD_ASSIGN(const Matches matches, Find(match));
  std::set<std::string_view> usable;
  std::set<std::string_view> refused;
  Caveats caveats;
  for (const Function& function : matches.functions) {
    if (const Result<EntrySite> site = PlanSite(function); site.ok()) {
      usable.insert(function.name);
    } else if (refused.insert(function.name).second) {
      caveats.Refuse(match.label(), function, site.error());
    }
  }
  if (usable.empty()) return Error{caveats.first_refusal};
  sym::Names names;
  for (const std::string_view name : usable) names.add_names(std::string(name));
  for (std::string& notice : caveats.Notices(match.label())) names.add_notices(std::move(notice));
  return names;
}

// A return address is that of the instruction after the call, which may be another function's.
std::optional<Address> Module::AddressInside(const sym::CodePoint& point) const {
  const bool is_after_call = point.kind() == sym::CodePoint::KIND_RETURN_ADDRESS;
  return file_.AddressOf(FileOffset{point.offset() - (is_after_call ? 1 : 0)});
}

sym::Rule Module::RuleAt(const sym::CodePoint& point) {
  const std::optional<Address> address = AddressInside(point);
  if (!address) return {};
  std::optional<sym::Rule> rule = RuleFromCfi(eh_frame_.get(), *address);
  const ElfFile& with_dwarf = debug_files_.with_dwarf();
  if (!rule && (with_dwarf.FindSection(".debug_frame") != nullptr ||
                with_dwarf.FindSection(".zdebug_frame") != nullptr)) {
    rule = RuleFromCfi(debug_info().frame_info(), *address);
  }
  return rule ? *std::move(rule) : RuleFromCode(file_, symbols(), *address);
}

sym::Description Module::Describe(const sym::CodePoint& point) {
  sym::Description description;
  std::optional<Address> address = AddressInside(point);
  if (!address) return description;
  // A signal handler returns to the first byte of its trampoline, which no call precedes.
  const std::optional<sym::Rule> rule = RuleFromCfi(eh_frame_.get(), *address);
  if (point.kind() == sym::CodePoint::KIND_RETURN_ADDRESS && rule &&
      rule->kind() == sym::Rule::KIND_SIGNAL) {
    ++*address;
  }
  description.set_address(*address);

  std::vector<sym::Location> locations = debug_info().Locate(*address);
  if (locations.empty()) locations.emplace_back();
  // A function's first instruction often belongs to something that it inlined and has yet to call.
  if (point.kind() == sym::CodePoint::KIND_PROBE_SITE)
    locations.erase(locations.begin(), std::prev(locations.end()));

  // Without a symbol the offset is unknown, and a name beside offset 0 would mislead.
  const Symbol* function = symbols().SymbolAround(*address);
  locations.back().set_function(function == nullptr ? "" : FrameName(function->name));
  if (function != nullptr) description.set_offset(*address - function->address);
  description.mutable_locations()->Add(locations.begin(), locations.end());
  return description;
}

}  // namespace pmud
