// All that the symbolizer knows of one program or library.
//
// Reading a large file's symbols or debug info can take seconds, and most questions need only some
// of that. So each part is read when it is first asked for, and is then kept:
//
//   Module module(std::move(elf), path);
//   module.functions().FindExact("main");  // Reads the symbols, but no DWARF.
//
// A Module also answers the daemon's questions about single addresses: how to unwind from one, and
// what to call it. Questions about a SPEC are answered by specs/resolve.h.
#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/result.h"
#include "proto/symbolizer.pb.h"
#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/frame_rules.h"
#include "symbolizer/dwarf/inline_index.h"
#include "symbolizer/elf/debug_files.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/frames/code_rules.h"
#include "symbolizer/names/function_index.h"
#include "symbolizer/names/symbol_table.h"
#include "symbolizer/names/variable_names.h"
#include "symbolizer/patches/patch_planner.h"
#include "symbolizer/sites/exit_finder.h"
#include "symbolizer/sites/site_planner.h"
#include "symbolizer/usdt/markers.h"

namespace pmud {

// What a site inside a function stands for in the source. Its address alone does not tell, since
// that may be the start of a line and of several inlined calls at once.
struct SourceView {
  std::vector<Dwarf_Die> scopes;
  Dwarf_Line* row = nullptr;
};

// A request for a list of functions, and its answer.
struct CachedListing {
  std::string question;
  sym::Sites answer;
};

class Module {
 public:
  Module(ElfFile file, std::string path);
  Module(const Module&) = delete;  // Its parts refer to each other.

  // Says among other things which debug file is still wanted. debug_files.h has the procedure.
  sym::Loaded Status() const;
  // On success, this invalidates the references to parts that depend on debug files.
  Result<> AddDebugFile(Fd file, std::string_view path);
  void ForgetRefusedDebugFile() { debug_files_.ForgetRefusedFile(); }
  // Does now the slow reading that the first hit would otherwise wait for.
  void Prepare(bool with_debug_info);

  const ElfFile& file() const { return file_; }
  const GoTable& go_table();
  // Why a Go file's table cannot be used. Empty if it can, or the file is not Go's.
  const std::string& go_table_problem();
  const SymbolTable& symbols();
  const FunctionIndex& functions();
  const VariableNames& variables();
  const InlineIndex& inlines();
  const FunctionIndex& inlined_functions();
  const std::vector<Marker>& markers();
  SiteCheck& site_check();
  SitePlanner& planner();
  PatchPlanner& patch_planner();
  DebugInfo& debug_info();
  CachedListing& last_listing() { return parts_->last_listing; }

  // The functions that an IFUNC's resolver may choose, which are those whose address it takes.
  std::set<Address> IfuncCandidates(const Symbol& resolver);

  // Finds the exits of functions.
  sym::Bodies Bodies(const sym::FindBodies& question);

  // How to unwind from there to the caller.
  sym::Rule RuleAt(const sym::CodePoint& point);
  std::optional<CfaRule> CfaAt(Address address);

  // Remembers what a site stands for. Returns the number, from 1, by which a CodePoint can later
  // ask for the site to be described that way.
  uint32_t KeepView(Address address, const SourceView& view);
  // The function, the line and the inlined calls, as a stack shows them.
  sym::Description Describe(const sym::CodePoint& point);

 private:
  // The parts that must be read again when a debug file is added.
  struct Parts {
    std::optional<ElfFile> mini_debug_info;
    std::optional<SymbolTable> symbols;
    std::optional<FunctionIndex> functions;
    std::optional<VariableNames> variables;
    std::optional<CodeRules> code_rules;
    std::optional<SiteCheck> site_check;
    std::optional<SitePlanner> planner;
    std::optional<ExitFinder> exit_finder;
    std::unique_ptr<PatchPlanner> patch_planner;
    std::optional<DebugInfo> debug_info;
    std::optional<InlineIndex> inlines;
    std::optional<FunctionIndex> inlined_functions;
    std::map<Address, std::vector<SourceView>> views;
    CachedListing last_listing;
  };

  ExitFinder& exit_finder();
  CodeRules& code_rules();
  sym::Rule RuleAt(Address address, bool is_after_call = false);
  std::vector<sym::Location> Locate(Address address, const sym::CodePoint& point);

  // An address inside the instruction that the code point stands for.
  std::optional<Address> AddressInside(const sym::CodePoint& point) const;

  ElfFile file_;
  DebugFiles debug_files_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> eh_frame_;
  Relocations relocations_;
  std::optional<GoTable> go_table_;
  std::string go_table_problem_;
  std::optional<std::vector<Marker>> markers_;
  std::unique_ptr<Parts> parts_ = std::make_unique<Parts>();
};

}  // namespace pmud
