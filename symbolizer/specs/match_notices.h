// What a user should hear about the places that a SPEC matched: whatever was left out, and whatever
// makes a count or a duration mean something other than the name suggests.
#pragma once

#include <set>
#include <string>

#include "symbolizer/specs/spec_matches.h"

namespace pmud {

class Caveats {
 public:
  Caveats(Module& module, const sym::Match& match) : module_(module), match_(match) {}

  void NoteRefused(const Place& place, const Error& why);
  void NoteProbed(const Place& place, const EntrySite& entry);
  // For a listing, which shows a name if any place of that name can be probed.
  void NoteListed(const Place& place) { refused_.erase(place.shown_name()); }

  // A whole message. Empty if nothing was refused.
  const std::string& first_refusal() const { return first_refusal_; }

  void AddNoticesTo(sym::Sites& sites, bool is_listing) const;

 private:
  using Names = std::set<std::string>;

  void NoteSharedCode(const Place& place);
  void NoteOldVersions(const Place& place);
  void NoteCoroutine(const Place& place);
  void NoteAsyncFunction(const Place& place);
  void NoteDestructor(const Place& place);

  Module& module_;
  const sym::Match& match_;
  std::string first_refusal_;
  Names refused_, refused_copies_, repeating_, split_;
  Names shared_, coroutines_, inlined_coroutines_, async_, maybe_async_;
  Names old_versions_, go_wrappers_;
  Names deleting_destructors_, other_destructors_;
};

}  // namespace pmud
