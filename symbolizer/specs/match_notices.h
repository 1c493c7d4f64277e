// Collects what the user should be told about the matches of a SPEC: whatever was left out, and
// whatever makes a count or a duration mean something other than the name suggests.
//
// A glob may match thousands of functions, so there is one notice for each kind of problem, which
// names a few of them. The caller notes each match, and then calls AddNoticesTo once.
#pragma once

#include <set>
#include <string>

#include "symbolizer/specs/spec_matches.h"

namespace pmud {

class MatchNotices {
 public:
  MatchNotices(Module& module, const sym::Match& request) : module_(module), request_(request) {}

  void NoteRefused(const SpecMatch& match, const Error& why);
  void NoteProbed(const SpecMatch& match, const EntrySite& entry);
  // A listing shows a name if any match of that name can be probed, so this undoes NoteRefused.
  void NoteListed(const SpecMatch& match) { refused_.erase(match.shown_name()); }

  // A whole message, for when nothing can be probed. Empty if nothing was refused.
  const std::string& first_refusal() const { return first_refusal_; }

  void AddNoticesTo(sym::Sites& sites, bool is_listing) const;

 private:
  using Names = std::set<std::string>;

  void NoteSharedCode(const SpecMatch& match);
  void NoteOldVersions(const SpecMatch& match);
  void NoteCoroutine(const SpecMatch& match);
  void NoteAsyncFunction(const SpecMatch& match);
  void NoteDestructor(const SpecMatch& match);

  Module& module_;
  const sym::Match& request_;
  std::string first_refusal_;

  // One set for each notice. AddNoticesTo has their wording.
  Names refused_;
  Names refused_copies_;
  Names looping_to_entry_;
  Names split_;
  Names sharing_code_;
  Names old_versions_;
  Names go_wrappers_;
  Names coroutines_;
  Names inlined_coroutines_;
  Names async_;
  Names maybe_async_;
  // A name that is in both of these gets a notice.
  Names deleting_destructors_;
  Names other_destructors_;
};

}  // namespace pmud
