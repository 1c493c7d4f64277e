// All that is known of one program or library. Each part is read when it is first needed, and kept.
#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/result.h"
#include "proto/symbolizer.pb.h"
#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/inline_index.h"
#include "symbolizer/elf/debug_files.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/names/function_index.h"
#include "symbolizer/usdt/markers.h"
#include "symbolizer/names/symbol_table.h"
#include "symbolizer/sites/exit_finder.h"
#include "symbolizer/sites/site_planner.h"
#include "symbolizer/values/site.h"

namespace pmud {

// How the source sees a site inside a function. The address alone does not tell: it may be the
// start of a line and of several inlined calls.
struct SourceView {
  std::vector<Dwarf_Die> scopes;
  Dwarf_Line* row = nullptr;
};

class Module {
 public:
  Module(ElfFile file, std::string path);
  Module(const Module&) = delete;  // its parts refer to each other

  sym::Loaded Status() const;
  Result<> AddDebugFile(Fd file, std::string_view path);
  void ForgetRefusedDebugFile() { debug_files_.ForgetRefusedFile(); }
  void Prepare(bool with_debug_info);

  const ElfFile& file() const { return file_; }
  const GoTable& go_table();
  // Why that is empty though the file is Go's. Otherwise this is empty.
  const std::string& go_table_problem();
  const SymbolTable& symbols();
  const FunctionIndex& functions();
  const InlineIndex& inlines();
  const FunctionIndex& inlined_functions();
  const std::vector<Marker>& markers();
  SiteCheck& site_check();
  SitePlanner& planner();
  DebugInfo& debug_info();
  std::pair<std::string, sym::Sites>& last_listing() { return parts_->last_listing; }

  sym::Bodies Bodies(const sym::FindBodies& question);
  sym::Rule RuleAt(const sym::CodePoint& point);
  std::optional<CfaRule> CfaAt(Address address);

  // Returns the number by which a CodePoint asks for the site to be described so.
  uint32_t KeepView(Address address, const SourceView& view);
  sym::Description Describe(const sym::CodePoint& point);

 private:
  // What a debug file changes.
  struct Parts {
    std::optional<ElfFile> mini_debug_info;
    std::optional<SymbolTable> symbols;
    std::optional<FunctionIndex> functions;
    std::optional<SiteCheck> site_check;
    std::optional<SitePlanner> planner;
    std::optional<BodyPlanner> bodies;
    std::optional<DebugInfo> debug_info;
    std::optional<InlineIndex> inlines;
    std::optional<FunctionIndex> inlined_functions;
    std::map<Address, std::vector<SourceView>> views;
    std::pair<std::string, sym::Sites> last_listing;
  };

  sym::Rule RuleAt(Address address);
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
