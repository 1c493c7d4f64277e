"""The commands of docs/tutorial.md work, and lead to the cause that it names."""

import os
import re
import shutil

from rig import BUILD, SOURCE, Case, run

TUTORIAL = (SOURCE / "docs/tutorial.md").read_text()

# For the command that has each key, what the tutorial's reasoning rests on. Times are left out.
FINDINGS = {
    "list ./shop": r"\./shop:order_discount\n",
    "stat './shop:order_*'": r"16,700 .* \./shop:order_sort\n(?s:.*)34,420 samples, 0 lost",
    "--slower-than": r'order->items=549 +order->coupon="SPRING" .*\n +order_handle\S* .*shop\.c:56',
    "--by coupon": r'\n +20 .*"SPRING"\n',
    "--by stack": r"15,700 .*\n +order_sort.*\n +order_median.*\n +order_discount.*shop\.c:38\n",
    "diff": r"\./shop:order_median +calls +15,700 +20 ",
    "time ./shop": r"1000 orders, 3781977503 cents",
}


def one_side(diff, sign):
    """The text before a change if `sign` is "-", or after it if that is "+"."""
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] in (" ", sign))


class Tutorial(Case):
    def type_command(self, command):
        environment = {name: value for name, value in os.environ.items() if name != "PMUD_SOCKET"}
        environment["PATH"] = f"{BUILD / 'bin'}:{environment['PATH']}"
        return run("bash", "-c", command, cwd=self.folder, env=environment)

    def edit_program(self, diff):
        program = self.folder / "shop.c"
        source = program.read_text()
        self.assertIn(one_side(diff, "-"), source)
        program.write_text(source.replace(one_side(diff, "-"), one_side(diff, "+")))

    def test_leads_from_the_slow_program_to_its_fix(self):
        shutil.copy(SOURCE / "examples/shop.c", self.folder)
        outputs = []
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", TUTORIAL, re.M | re.S):
            if language == "diff":
                self.edit_program(block)
            for command in re.findall(r"^\$ (.*)", block, re.M):
                outputs.append((command, self.type_command(command)))

        for key, finding in FINDINGS.items():
            matching = [output for command, output in outputs if key in command]
            self.assertTrue(matching, f"the tutorial has no command with {key}")
            for output in matching:
                self.assertRegex(output, finding)
        self.assertIn("order_discount", (self.folder / "shop.html").read_text())
