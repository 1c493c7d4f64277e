#include "client/targets/code_copiers.h"

#include <fnmatch.h>

#include <array>
#include <cstdlib>

#include "common/text.h"

namespace pmud {
namespace {

// A setting that makes a program copy the code of one of its files.
struct CopySetting {
  // What the user calls it.
  const char* name;
  // A glob for the name of the file that is copied. It is null for the command's own program.
  const char* file = nullptr;
  // The environment variable that may hold the setting, if there is one.
  const char* variable = nullptr;
  // An extended glob, which is tried on "VARIABLE=VALUE" followed by the command's words.
  const char* pattern;
};

constexpr std::array kCopySettings{
    CopySetting{.name = "--use-largepages",
                .file = "*node*",
                .variable = "NODE_OPTIONS",
                .pattern = "*--use[-_]largepages[= ]@(on|silent)*"},
    CopySetting{.name = "opcache.huge_code_pages",
                .file = "php*",
                .pattern = "*opcache.huge_code_pages=@(1|[Oo]n|true)*"},
    CopySetting{.name = "HUGETLB_ELFMAP",
                .variable = "HUGETLB_ELFMAP",
                .pattern = "*HUGETLB_ELFMAP=@(R|r|WR|y)*"},
    CopySetting{
        .name = "liblppreload", .variable = "LD_PRELOAD", .pattern = "*LD_PRELOAD=*liblppreload*"},
};

bool MatchesExtendedGlob(const char* glob, const std::string& text) {
  return fnmatch(glob, text.c_str(), FNM_EXTMATCH) == 0;
}

bool AppliesTo(const CopySetting& setting, const std::string& path, bool is_program) {
  if (setting.file == nullptr) return is_program;
  return MatchesExtendedGlob(setting.file, std::string(BaseName(path)));
}

bool IsSetFor(const CopySetting& setting, const std::vector<std::string>& command) {
  std::string text;
  const char* value = setting.variable != nullptr ? std::getenv(setting.variable) : nullptr;
  if (value != nullptr) text = fmt::format("{}={}", setting.variable, value);
  for (const std::string& word : command) text += ' ' + word;
  return MatchesExtendedGlob(setting.pattern, text);
}

}  // namespace

Result<> CheckCodeStaysInPlace(const std::vector<std::string>& command, const std::string& path,
                               bool is_program) {
  for (const CopySetting& setting : kCopySettings) {
    if (!AppliesTo(setting, path, is_program) || !IsSetFor(setting, command)) continue;
    return Fail(
        "with {}, the program copies the code of {} to huge pages, and a probe that is copied with "
        "it would kill the program. Run the command without that setting.",
        setting.name, path);
  }
  return Ok{};
}

}  // namespace pmud
