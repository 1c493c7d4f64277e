// Tells from a SPEC's text whether it names its file.
#pragma once

#include <string>

namespace pmud {

// Whether the SPEC is only a WHERE: malloc, ns::parse, parser.c:120 or usdt:app:query__start.
bool LacksFile(const std::string& spec);

// Whether the FILE of a SPEC is a glob, as in libssl*:SSL_read.
bool IsFileGlob(const std::string& file);

// Whether a WHERE may match several names.
bool HasWildcards(const std::string& where);

}  // namespace pmud
