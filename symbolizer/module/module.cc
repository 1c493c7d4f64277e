#include "symbolizer/module/module.h"

#include <algorithm>

#include "symbolizer/elf/mini_debug_info.h"
#include "symbolizer/names/go_module.h"

namespace pmud {

Module::Module(ElfFile file, std::string path)
    : file_(std::move(file)),
      debug_files_(file_, std::move(path)),
      eh_frame_(dwarf_getcfi_elf(file_.get()), dwarf_cfi_end),
      relocations_(file_) {}

sym::Loaded Module::Status() const {
  sym::Loaded status;
  status.set_build_id(std::string(file_.BuildId()));
  for (std::string& path : debug_files_.WantedPaths()) status.add_wanted_paths(std::move(path));
  status.set_wanted_build_id(std::string(debug_files_.WantedBuildId()));
  status.set_run_path(std::string(file_.RunPath()));
  return status;
}

Result<> Module::AddDebugFile(Fd file, std::string_view path) {
  PMUD_TRY(debug_files_.Add(std::move(file), path));
  parts_ = std::make_unique<Parts>();
  return Ok{};
}

void Module::Prepare(bool with_debug_info) {
  // Without .eh_frame_hdr, libdw indexes .eh_frame as it searches. Looking for an address that is
  // not there makes it index all of it.
  RuleFromCfi(eh_frame_.get(), 0);
  if (!with_debug_info) return;
  symbols();
  debug_info();
}

const GoTable& Module::go_table() {
  if (go_table_) return *go_table_;
  Result<GoTable> found = FindGoTable(file_, relocations_);
  if (found.ok()) return go_table_.emplace(*std::move(found));
  go_table_problem_ = found.error().message;
  return go_table_.emplace("", 0);
}

const std::string& Module::go_table_problem() {
  go_table();
  return go_table_problem_;
}

const SymbolTable& Module::symbols() {
  if (parts_->symbols) return *parts_->symbols;
  const ElfFile* more_symbols = debug_files_.separate();
  if (more_symbols == nullptr) {
    parts_->mini_debug_info = OpenMiniDebugInfo(file_);
    if (parts_->mini_debug_info) more_symbols = &*parts_->mini_debug_info;
  }
  return parts_->symbols.emplace(file_, more_symbols, go_table());
}

const FunctionIndex& Module::functions() {
  if (parts_->functions) return *parts_->functions;
  return parts_->functions.emplace(symbols().symbols());
}

const VariableNames& Module::variables() {
  if (parts_->variables) return *parts_->variables;
  return parts_->variables.emplace(file_, debug_files_.separate());
}

const InlineIndex& Module::inlines() {
  if (parts_->inlines) return *parts_->inlines;
  return parts_->inlines.emplace(file_, debug_info());
}

const FunctionIndex& Module::inlined_functions() {
  if (parts_->inlined_functions) return *parts_->inlined_functions;
  return parts_->inlined_functions.emplace(inlines().functions());
}

const std::vector<Marker>& Module::markers() {
  if (markers_) return *markers_;
  return markers_.emplace(ReadMarkers(file_));
}

SiteCheck& Module::site_check() {
  if (parts_->site_check) return *parts_->site_check;
  return parts_->site_check.emplace(file_, symbols(), go_table(), eh_frame_.get(), relocations_);
}

SitePlanner& Module::planner() {
  if (parts_->planner) return *parts_->planner;
  return parts_->planner.emplace(file_, symbols(), go_table(), relocations_, site_check());
}

PatchPlanner& Module::patch_planner() {
  if (!parts_->patch_planner)
    parts_->patch_planner = MakePatchPlanner(file_, symbols(), relocations_);
  return *parts_->patch_planner;
}

DebugInfo& Module::debug_info() {
  if (parts_->debug_info) return *parts_->debug_info;
  return parts_->debug_info.emplace(debug_files_);
}

ExitFinder& Module::exit_finder() {
  if (parts_->exit_finder) return *parts_->exit_finder;
  const auto has_frame = [this](Address address) { return HasFrame(RuleAt(address)); };
  return parts_->exit_finder.emplace(file_, symbols(), relocations_, site_check(), planner(),
                                     has_frame);
}

CodeRules& Module::code_rules() {
  if (parts_->code_rules) return *parts_->code_rules;
  return parts_->code_rules.emplace(file_, symbols());
}

std::set<Address> Module::IfuncCandidates(const Symbol& resolver) {
  std::set<Address> candidates;
  const Extent code = symbols().ExtentOf(resolver);
  for (Address at = code.start; at < code.end;) {
    const std::optional<Instruction> instruction = Decode(file_.CodeAt(at), at);
    if (!instruction) break;
    if (instruction->refers_to && symbols().IsFunctionStart(*instruction->refers_to))
      candidates.insert(*instruction->refers_to);
    at = instruction->end;
  }
  return candidates;
}

sym::Bodies Module::Bodies(const sym::FindBodies& question) {
  ExitFinder& finder = exit_finder();
  sym::Bodies bodies;
  for (const uint64_t offset : question.offsets()) {
    *bodies.add_bodies() = finder.Find(file_.AddressOf(FileOffset{offset}).value_or(0));
  }
  for (const std::string& name : question.names()) {
    const Symbol* symbol = symbols().Export(name);
    if (symbol == nullptr) continue;
    std::set<Address> starts{symbol->address};
    if (symbol->is_ifunc) starts = IfuncCandidates(*symbol);
    if (starts.empty()) bodies.add_bodies()->set_refusal("the loader chooses its code");
    for (const Address start : starts) {
      sym::Body& body = *bodies.add_bodies();
      body = finder.Find(start);
      body.set_function(name);
    }
  }
  return bodies;
}

// A return address is that of the instruction after the call, which may be another function's.
std::optional<Address> Module::AddressInside(const sym::CodePoint& point) const {
  const bool is_after_call = point.kind() == sym::CodePoint::KIND_RETURN_ADDRESS;
  return file_.AddressOf(FileOffset{point.offset() - (is_after_call ? 1 : 0)});
}

sym::Rule Module::RuleAt(const sym::CodePoint& point) {
  const std::optional<Address> address = AddressInside(point);
  const bool is_after_call = point.kind() == sym::CodePoint::KIND_RETURN_ADDRESS;
  return address ? RuleAt(*address, is_after_call) : sym::Rule();
}

sym::Rule Module::RuleAt(Address address, bool is_after_call) {
  std::optional<sym::Rule> rule = RuleOfSignalReturn(file_, address);
  if (!rule) rule = RuleFromCfi(eh_frame_.get(), address);
  if (!rule) rule = RuleFromGo(go_table(), address);
  if (!rule) {
    // Opening the debug info is slow, so first see whether it could help.
    const ElfFile& with_dwarf = debug_files_.with_dwarf();
    const bool has_debug_frame = with_dwarf.FindSection(".debug_frame") != nullptr ||
                                 with_dwarf.FindSection(".zdebug_frame") != nullptr;
    if (has_debug_frame) rule = RuleFromCfi(debug_info().frame_info(), address);
  }
  return rule ? *std::move(rule) : code_rules().RuleAt(address, is_after_call);
}

std::optional<CfaRule> Module::CfaAt(Address address) { return CfaOf(RuleAt(address)); }

uint32_t Module::KeepView(Address address, const SourceView& view) {
  std::vector<SourceView>& views = parts_->views[address];
  const auto same = std::find_if(views.begin(), views.end(), [&](const SourceView& other) {
    return other.row == view.row && other.scopes.back().addr == view.scopes.back().addr;
  });
  if (same != views.end()) return same - views.begin() + 1;
  views.push_back(view);
  return views.size();
}

std::vector<sym::Location> Module::Locate(Address address, const sym::CodePoint& point) {
  const auto views = parts_->views.find(address);
  const bool has_view =
      views != parts_->views.end() && point.view() >= 1 && point.view() <= views->second.size();
  if (has_view) {
    const SourceView& view = views->second[point.view() - 1];
    return debug_info().Locate(address, view.scopes, view.row);
  }
  std::vector<sym::Location> locations =
      debug_info().LocateCode(address, symbols().ExtentAround(address).start);
  if (locations.empty()) {
    const GoTable::Line line = go_table().LineAt(address).value_or(GoTable::Line());
    locations.emplace_back().set_file(std::string(line.file));
    locations.back().set_line(line.number);
  }
  // A function's first instruction often belongs to an inlined callee. A probe at the entry comes
  // before that call, so it shows only the real function.
  if (point.kind() == sym::CodePoint::KIND_PROBE_SITE && !point.is_inside())
    locations.erase(locations.begin(), std::prev(locations.end()));
  return locations;
}

sym::Description Module::Describe(const sym::CodePoint& point) {
  sym::Description description;
  std::optional<Address> address = AddressInside(point);
  if (!address) return description;
  // A signal handler returns to the first byte of its trampoline, and V8 to that of a built-in
  // function. No call precedes those, so there the byte that AddressInside took off is put back.
  std::optional<sym::Rule> rule = RuleOfSignalReturn(file_, *address);
  if (!rule) rule = RuleFromCfi(eh_frame_.get(), *address);
  const bool follows_no_call =
      rule ? rule->kind() == sym::Rule::KIND_SIGNAL : code_rules().BeginsV8Builtin(*address + 1);
  if (point.kind() == sym::CodePoint::KIND_RETURN_ADDRESS && follows_no_call) ++*address;
  description.set_address(*address);

  std::vector<sym::Location> locations = Locate(*address, point);
  if (locations.empty()) locations.emplace_back();
  // Without a symbol the offset is unknown, and a name beside offset 0 would mislead.
  const bool has_cfi = rule && rule->kind() != sym::Rule::KIND_SIGNAL;
  const Symbol* function =
      has_cfi ? symbols().SymbolAround(*address) : code_rules().FunctionAround(*address);
  locations.back().set_function(function == nullptr ? "" : FrameName(function->name));
  if (function != nullptr) {
    description.set_offset(*address - function->address);
  } else if (const Extent unnamed = symbols().ExtentAround(*address);
             has_cfi && unnamed.Contains(*address)) {
    description.set_offset(*address - unnamed.start);
    description.set_knows_start(true);
  }
  description.mutable_locations()->Add(locations.begin(), locations.end());
  return description;
}

}  // namespace pmud
