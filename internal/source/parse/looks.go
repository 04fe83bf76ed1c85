package parse

import (
	"strings"

	"github.com/gpuwire/gpuwire/internal/source/parse/format"
)

// ownReport is what to tell someone who gives gpuwire its own answer.
const ownReport = "this is a report by gpuwire, which has its conclusions and not the evidence. " +
	"Give it the files that the report was made from, or the file that `gpuwire snapshot -o machine.json` writes on the machine"

var (
	ownVerdict = format.Pattern(`(?:^|\*\*|> )Verdict: (?:ok|warn|fail|unknown)\b`)
	ownJSON    = format.Pattern(`^\{\s*"kind":\s*"[a-z -]+",\s*"schema":\s*\d`)
	looksCode  = format.Pattern(`(?m)^(?:#!/|import \w|from \S+ import |#include |package \w+$|def \w+\()`)
	looksModel = format.Pattern(`"(?:architectures|model_type|hidden_size)"\s*:`)
	looksTimed = format.Pattern(`\d\d:\d\d:\d\d|\b(?:INFO|DEBUG|WARNING)\b`)
	looksTable = format.Pattern(`(?m)(?:^(?:[^,\t|\n]*[,\t|]){2,}[^ \n]* ?\n){3}`)
)

// headBytes is how much of an input is kept to say what it looks like.
const headBytes = 1024

// looksOf describes an input in which nothing is known, by its start.
func looksOf(head string) string {
	switch text := strings.TrimSpace(head); {
	case text == "":
		return "is empty"
	case looksCode().MatchString(text):
		return "looks like a program or a script, and not its output"
	case text[0] == '{' && looksModel().MatchString(text):
		return "looks like a model's config.json, which `gpuwire predict scaling --model` takes"
	case text[0] == '<':
		return "looks like HTML or XML of another kind"
	case text[0] == '{' || strings.HasPrefix(text, "[{") || strings.HasPrefix(text, "[\n"):
		return "looks like JSON of another kind"
	case looksTimed().MatchString(text):
		return "looks like a log, but has no error and no line about GPUs"
	case looksTable().MatchString(head):
		return "looks like a table of another kind"
	}
	return "looks like ordinary text"
}
