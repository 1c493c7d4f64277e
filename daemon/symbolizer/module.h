// All that is known of one program or library. Each part is read when it is first needed, and kept.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <string>

#include "common/result.h"
#include "daemon/symbolizer/debug_files.h"
#include "daemon/symbolizer/debug_info.h"
#include "daemon/symbolizer/elf_file.h"
#include "daemon/symbolizer/function_index.h"
#include "daemon/symbolizer/site_planner.h"
#include "daemon/symbolizer/symbol_table.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

class Module {
 public:
  Module(ElfFile file, std::string path);
  Module(const Module&) = delete;  // its parts refer to each other

  sym::Loaded Status() const;
  Result<> AddDebugFile(Fd file, std::string_view path);
  void Prepare(bool with_debug_info);

  Result<sym::Sites> Resolve(const sym::Match& match);
  Result<sym::Names> List(const sym::Match& match);
  sym::Rule RuleAt(const sym::CodePoint& point);
  sym::Description Describe(const sym::CodePoint& point);

 private:
  const SymbolTable& symbols();
  DebugInfo& debug_info();
  Result<Matches> Find(const sym::Match& match);
  Result<EntrySite> PlanSite(const Function& function);

  // An address inside the instruction that the code point stands for.
  std::optional<Address> AddressInside(const sym::CodePoint& point) const;

  ElfFile file_;
  DebugFiles debug_files_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> eh_frame_;
  std::optional<SymbolTable> symbols_;
  std::optional<FunctionIndex> index_;
  std::optional<SitePlanner> planner_;
  std::optional<DebugInfo> debug_info_;
};

}  // namespace pmud
