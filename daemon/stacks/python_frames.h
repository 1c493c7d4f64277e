// Turns what an engine has taken of Python (abi/python.h) into frames of the session's table, and
// adds them to the native frames of a stack.
//
//   python.AddPiece(piece);                            // For each, as it arrives.
//   merged = python.Merge(frames, python_id, starts);
//   co_await python.NameNewFrames(symbolizer);         // Before the table's own are named.
//
// The daemon only splits a stack into its frames. Their names and line tables are decoded by the
// symbolizer.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/stacks/frame_table.h"
#include "daemon/stacks/python/piece_store.h"
#include "daemon/stacks/python/placement.h"
#include "daemon/stacks/python_files.h"

namespace pmud {

class PythonFrames {
 public:
  // Further Python frames are unknown. The rest of the table is left to native ones.
  static constexpr size_t kMaxFrames = FrameTable::kMaxFrames / 2;
  static constexpr size_t kMaxTextBytes = size_t{64} << 20;

  PythonFrames(FrameTable& table, PythonFiles& files, uint32_t max_stack)
      : table_(table), files_(files), max_stack_(max_stack) {}

  void AddPiece(const pmud_python_piece& piece);

  struct Merged {
    // These are valid until the next call.
    std::span<const uint32_t> frames;
    // There are more frames than were asked for.
    bool is_cut = false;
  };
  // `python_id` is 0 if the engine has no Python frames for the stack. `starts` are those of a
  // stack that the daemon has walked. An engine sends its own.
  Merged Merge(std::span<const uint32_t> native, uint64_t python_id,
               std::span<const uint64_t> starts);

  Task<> NameNewFrames(SymbolizerClient& symbolizer);
  // Returns what the user should know about the frames that are unknown.
  std::vector<std::string> LastNotices() const;

 private:
  // A code object with frames that have yet to be named.
  struct NewCode {
    std::vector<uint64_t> words;
    pmud_python_code_head head{};
    std::vector<int32_t> instructions;
    std::vector<uint32_t> numbers;
  };

  struct FramesToName {
    sym::Question question;
    std::vector<uint32_t> numbers;
    size_t words = 0;
  };

  const PythonStack& StackOf(uint64_t id);
  PythonStack ParseStack(uint64_t id);
  std::optional<uint32_t> FrameOf(uint64_t code_id, uint64_t pair_word);
  NewCode* FindOrAddNewCode(uint64_t code_id);
  uint32_t UnknownFrame();
  Task<> NameFrames(uint32_t python_number, FramesToName& batch, SymbolizerClient& symbolizer);
  std::string_view KeepText(const std::string& text);

  FrameTable& table_;
  PythonFiles& files_;
  const uint32_t max_stack_;
  PieceStore pieces_;
  PythonPlacement placement_;

  // By a code's id and the second word of a pair. A frame that has not begun to run has no number.
  boost::unordered_flat_map<std::pair<uint64_t, uint64_t>, std::optional<uint32_t>> numbers_;
  std::optional<uint32_t> unknown_frame_;
  std::map<uint64_t, NewCode> new_codes_;
  size_t new_code_words_ = 0;
  std::set<std::string, std::less<>> texts_;
  size_t text_bytes_ = 0;

  // Recent stacks, by their id.
  boost::unordered_flat_map<uint64_t, PythonStack> stacks_;
  size_t stack_words_ = 0;
  // By the number of each frame in the table.
  std::vector<PythonRole> role_of_frame_;
  std::vector<PythonRole> roles_;
  std::vector<uint32_t> merged_;

  bool has_unknown_frames_ = false;
  bool is_full_ = false;
};

}  // namespace pmud
