#include "daemon/stacks/python_frames.h"

#include <algorithm>
#include <cstring>

#include "common/text.h"

namespace pmud {

void PythonFrames::AddPiece(const pmud_python_piece& piece) {
  const uint32_t epoch = pieces_.epoch();
  pieces_.Add(piece);
  if (pieces_.epoch() != epoch) files_.SetEpoch(pieces_.epoch());
}

PythonFrames::Merged PythonFrames::Merge(std::span<const uint32_t> native, uint64_t python_id,
                                         std::span<const uint64_t> starts) {
  const uint32_t unknown_frame = UnknownFrame();
  while (role_of_frame_.size() < table_.size())
    role_of_frame_.push_back(files_.RoleOf(table_.LocationOf(role_of_frame_.size())));
  roles_.clear();
  for (const uint32_t number : native) roles_.push_back(role_of_frame_[number]);

  const PythonStack& python = StackOf(python_id);
  if (starts.empty()) starts = python.starts;
  const PythonPlacement::Outcome outcome =
      placement_.Merge({native, roles_, starts}, python, unknown_frame, merged_);
  if (outcome.lacks_run) has_unknown_frames_ = true;
  const size_t count = std::min<size_t>(merged_.size(), max_stack_);
  return {std::span(merged_).first(count), outcome.is_cut || count < merged_.size()};
}

const PythonStack& PythonFrames::StackOf(uint64_t id) {
  constexpr size_t kMaxWords = size_t{1} << 21;
  constexpr size_t kOverheadWords = 24;
  if (const auto known = stacks_.find(id); known != stacks_.end()) return known->second;
  if (stack_words_ > kMaxWords) {
    stacks_.clear();
    stack_words_ = 0;
  }
  PythonStack stack = ParseStack(id);
  stack_words_ +=
      kOverheadWords + stack.frames.size() + 2 * stack.runs.size() + stack.starts.size();
  // A stack whose pieces are missing is not remembered, since they may be sent again.
  const uint64_t key = stack.runs.empty() ? 0 : id;
  return stacks_.insert_or_assign(key, std::move(stack)).first->second;
}

PythonStack PythonFrames::ParseStack(uint64_t id) {
  PythonStack stack;
  const std::vector<uint64_t> words = pieces_.Stream(id);
  for (size_t at = 0; at + 1 < words.size(); at += 2) {
    const uint64_t kind = words[at + 1] >> 32;
    if (kind == PMUD_PYTHON_FRAME || kind == PMUD_PYTHON_GENERATOR_FRAME) {
      const std::optional<uint32_t> number = FrameOf(words[at], words[at + 1]);
      if (number) stack.frames.push_back(*number);
    } else if (kind == PMUD_PYTHON_ANCHOR || kind == PMUD_PYTHON_ANCHOR_OF_CUT_RUN) {
      stack.runs.push_back({.anchor = words[at],
                            .frames_end = static_cast<uint32_t>(stack.frames.size()),
                            .is_cut = kind == PMUD_PYTHON_ANCHOR_OF_CUT_RUN});
    } else if (at + 2 == words.size()) {
      stack.starts = pieces_.Stream(words[at]);
    }
  }
  return stack;
}

// Returns nothing for a frame that Python itself would not show.
std::optional<uint32_t> PythonFrames::FrameOf(uint64_t code_id, uint64_t pair_word) {
  const auto known = numbers_.find({code_id, pair_word});
  if (known != numbers_.end()) return known->second;
  if (numbers_.size() == kMaxFrames || table_.full()) is_full_ = true;
  if (is_full_) return UnknownFrame();
  NewCode* code = FindOrAddNewCode(code_id);
  if (code == nullptr) {
    has_unknown_frames_ = true;
    return UnknownFrame();
  }

  constexpr int64_t kInstructionBytes = 2;
  const auto instruction = static_cast<int32_t>(pair_word);
  const bool has_begun = pair_word >> 32 == PMUD_PYTHON_GENERATOR_FRAME ||
                         instruction >= code->head.first_traceable * kInstructionBytes;
  std::optional<uint32_t>& number = numbers_[{code_id, pair_word}];
  if (!has_begun) return std::nullopt;
  number = table_.AddPythonFrame();
  code->instructions.push_back(instruction);
  code->numbers.push_back(*number);
  return number;
}

// Returns null if the code has not arrived, or if too much is waiting to be named.
PythonFrames::NewCode* PythonFrames::FindOrAddNewCode(uint64_t code_id) {
  constexpr size_t kMaxWaitingWords = size_t{8} << 20;
  constexpr size_t kMaxCodeBytes = PMUD_PYTHON_MAX_TABLE_BYTES + 4 * PMUD_PYTHON_MAX_TEXT_BYTES;
  if (const auto known = new_codes_.find(code_id); known != new_codes_.end()) return &known->second;
  if (new_code_words_ > kMaxWaitingWords) return nullptr;
  NewCode code{.words = pieces_.Stream(code_id)};
  const size_t bytes = code.words.size() * sizeof(uint64_t);
  if (bytes < sizeof code.head || bytes > kMaxCodeBytes) return nullptr;
  std::memcpy(&code.head, code.words.data(), sizeof code.head);
  if (files_.FileNumbered(code.head.python_number) == nullptr) return nullptr;
  new_code_words_ += code.words.size();
  return &(new_codes_[code_id] = std::move(code));
}

uint32_t PythonFrames::UnknownFrame() {
  if (!unknown_frame_) unknown_frame_ = table_.AddPythonFrame();
  return *unknown_frame_;
}

// A question is small enough that it and its answer are well within the size of a message.
Task<> PythonFrames::NameNewFrames(SymbolizerClient& symbolizer) {
  constexpr size_t kMaxWordsPerQuestion = 16'384;
  constexpr size_t kMaxFramesPerQuestion = 512;
  const std::map<uint64_t, NewCode> codes = std::exchange(new_codes_, {});
  new_code_words_ = 0;
  std::map<uint32_t, FramesToName> by_python;
  for (const auto& id_and_code : codes) {
    const NewCode& code = id_and_code.second;
    FramesToName& batch = by_python[code.head.python_number];
    sym::PythonFrames::Code* asked = nullptr;
    for (size_t i = 0; i < code.numbers.size(); ++i) {
      if (asked == nullptr) {
        asked = batch.question.mutable_python_frames()->add_codes();
        asked->mutable_words()->Assign(code.words.begin(), code.words.end());
        batch.words += code.words.size();
      }
      asked->add_instructions(code.instructions[i]);
      batch.numbers.push_back(code.numbers[i]);
      if (batch.numbers.size() < kMaxFramesPerQuestion) continue;
      co_await NameFrames(code.head.python_number, batch, symbolizer);
      asked = nullptr;
    }
    if (batch.words > kMaxWordsPerQuestion)
      co_await NameFrames(code.head.python_number, batch, symbolizer);
  }
  for (auto& number_and_batch : by_python)
    co_await NameFrames(number_and_batch.first, number_and_batch.second, symbolizer);
}

// This leaves the batch empty.
Task<> PythonFrames::NameFrames(uint32_t python_number, FramesToName& batch,
                                SymbolizerClient& symbolizer) {
  const std::vector<uint32_t> numbers = std::move(batch.numbers);
  sym::Question question = std::move(batch.question);
  batch = {};
  if (numbers.empty()) co_return;
  CodeFile& file = *files_.FileNumbered(python_number);
  const Result<sym::Answer> answer = co_await symbolizer.Ask(file, std::move(question));
  if (!answer.ok()) {
    has_unknown_frames_ = true;
    co_return;
  }
  // A validated answer has one location for each frame.
  for (size_t i = 0; i < numbers.size(); ++i) {
    const sym::Location& found =
        answer->python_frames().descriptions(static_cast<int>(i)).locations(0);
    table_.NamePythonFrame(numbers[i],
                           {KeepText(found.function()), KeepText(found.file()), found.line()});
  }
}

std::string_view PythonFrames::KeepText(const std::string& text) {
  if (const auto known = texts_.find(text); known != texts_.end()) return *known;
  text_bytes_ += text.size();
  if (text_bytes_ <= kMaxTextBytes) return *texts_.insert(text).first;
  is_full_ = true;
  return {};
}

std::vector<std::string> PythonFrames::LastNotices() const {
  std::vector<std::string> notices;
  if (has_unknown_frames_) {
    notices.emplace_back(
        "some Python frames are unknown. pmud had not yet seen their interpreter, could not read "
        "them, or had no room for them in its buffer.");
  }
  if (is_full_) {
    notices.push_back(fmt::format(
        "the trace has reached its limit of {} different Python frames or {} MiB of their names, "
        "so further ones are unknown.",
        WithCommas(kMaxFrames), kMaxTextBytes >> 20));
  }
  return notices;
}

}  // namespace pmud
