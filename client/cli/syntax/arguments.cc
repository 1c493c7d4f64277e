#include "client/cli/syntax/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "client/cli/syntax/commands.h"
#include "client/cli/syntax/other_tools.h"
#include "common/near_matches.h"

namespace pmud {
namespace {

// Removes "--" and all that follows it from `words`, and returns what followed it.
Result<std::vector<std::string>> TakeTargetCommand(std::vector<std::string>& words) {
  const auto dashes = std::ranges::find(words, "--");
  if (dashes == words.end()) return std::vector<std::string>();
  std::vector<std::string> command(std::next(dashes), words.end());
  if (command.empty()) return Fail("a COMMAND is missing after --.");
  words.erase(dashes, words.end());
  return command;
}

// The command's name is the first word that is neither an option nor the value of --socket.
Result<> CheckCommandName(const CLI::App& app, const std::vector<std::string>& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "--socket") {
      ++i;  // Skips its value.
      continue;
    }
    if (word.starts_with("--socket=")) continue;
    if (word.starts_with('-')) return Ok{};
    NearMatches near(word);
    for (const CLI::App* command : app.get_subcommands(/*filter=*/nullptr)) {
      if (word == command->get_name()) return Ok{};
      near.Consider(command->get_name());
    }
    return Fail("there is no command \"{}\". {}", word,
                AdviceOnForeignWord(word).value_or(near.Suggestion("See pmuclient --help.")));
  }
  return Fail("a command is missing. Try pmuclient probe libc:inet_pton, or see pmuclient --help.");
}

Error UnknownWord(const CLI::App& app, const std::string& word) {
  NearMatches near(word.substr(0, word.find('=')));
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) near.Consider("--" + name);
  }
  const bool is_command = app.get_parent() != nullptr;
  const std::string help = is_command ? app.get_name() + " --help" : "--help";
  const std::string advice = near.Suggestion(fmt::format("See pmuclient {}.", help));
  return Fail("{} does not take \"{}\". {}", app.get_name(), word,
              AdviceOnForeignWord(word).value_or(advice));
}

// An empty value, such as an unset variable of the shell leaves, would pass for an absent option.
Result<> CheckNoValueIsEmpty(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    const bool takes_value = option->nonpositional() && option->get_expected_min() > 0;
    if (takes_value && std::ranges::count(option->results(), "") > 0)
      return Fail("{} has an empty value. Give it one, or leave it out.", option->get_name());
  }
  return Ok{};
}

}  // namespace

Result<std::optional<Arguments>> ParseArguments(std::vector<std::string> words,
                                                const std::vector<std::string_view>& formats) {
  Arguments arguments;
  arguments.invocation = words;
  arguments.invocation.insert(arguments.invocation.begin(), "pmuclient");
  PMUD_ASSIGN(arguments.target_command, TakeTargetCommand(words));

  CLI::App app("Traces functions of running programs, with their stacks and counters.",
               "pmuclient");
  DeclareCommands(app, arguments, formats);
  PMUD_TRY(CheckCommandName(app, words));
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back.
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    // CLI11 throws for --help and --version too, with an exit code of 0.
    if (error.get_exit_code() != 0) return Fail("{}. See pmuclient --help.", error.what());
    app.exit(error);
    return std::optional<Arguments>();
  }

  if (!app.remaining().empty()) return UnknownWord(app, app.remaining().front());
  if (app.get_subcommands().empty()) return UnknownWord(app, "");
  const CLI::App& command = *app.get_subcommands().front();
  if (!command.remaining().empty()) return UnknownWord(command, command.remaining().front());
  PMUD_TRY(CheckNoValueIsEmpty(app));
  PMUD_TRY(CheckNoValueIsEmpty(command));
  arguments.command_has_socket = command.count("--socket") > 0;
  return std::optional(std::move(arguments));
}

}  // namespace pmud
