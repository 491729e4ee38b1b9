# SPDX-License-Identifier: BSD-3-Clause
# Turns pages of the manual into a man page. It knows the Markdown that docs/ uses: headings,
# paragraphs, lists, tables, code, bold text and links.
#
# usage: awk -f manify.awk -v page=NAME.SECTION -v summary=TEXT -v version=V -v date=DATE FILE...

function escape(text) {
    gsub(/\\\|/, "|", text)
    gsub(/\\/, "&(rs", text)
    gsub(/-/, "\\-", text)
    return text
}

# A span of code or of bold text may go on in the next line, so the font outlives the call.
function inline(text,    out, mark) {
    while (match(text, /\[[^][]*\]\([^ ()]*\)/)) {
        mark = substr(text, RSTART + 1, RLENGTH)
        sub(/\]\(.*/, "", mark)
        text = substr(text, 1, RSTART - 1) mark substr(text, RSTART + RLENGTH)
    }
    text = escape(text)
    while (code ? match(text, /`/) : match(text, /`|\*\*/)) {
        if (RLENGTH == 1)
            code = !code
        else
            bold = !bold
        out = out substr(text, 1, RSTART - 1) (code || bold ? "\\fB" : "\\fR")
        text = substr(text, RSTART + RLENGTH)
    }
    return "\\&" out text
}

function enter(kind) {
    if (block == "code")
        print ".EE\n.RE"
    if (kind == "code")
        print ".PP\n.RS 4\n.EX"
    block = kind
}

function cells(line, into,    count, i) {
    gsub(/\\\|/, "\001", line)
    gsub(/^\| *| *\|$/, "", line)
    count = split(line, into, / *\| */)
    for (i = 1; i <= count; i++)
        gsub(/\001/, "|", into[i])
    return count
}

# A table is too wide for a terminal. Each row becomes an entry, and names its further columns.
function row(line,    cell, count, i, plain) {
    count = cells(line, cell)
    print ".TP\n" inline(cell[1])
    for (i = 2; i <= count; i++) {
        if (cell[i] == "")
            continue
        plain = count == 2 || heading[i] == "" || heading[i] == "Meaning"
        print inline((plain ? "" : heading[i] ": ") cell[i]) "\n.br"
    }
}

BEGIN {
    split(page, part, ".")
    printf ".TH %s %s %s \"Tutti %s\"\n", escape(toupper(part[1])), part[2], date, version
    printf ".nh\n.ad l\n.SH NAME\n%s \\- %s\n.SH DESCRIPTION\n", escape(part[1]), summary
}

/^ *```/ { fenced = !fenced; enter(fenced ? "code" : ""); next }
fenced { print "\\&" escape($0); next }
/^$/ { enter(""); next }
/^    / && (block == "" || block == "code") {
    if (block == "")
        enter("code")
    print "\\&" escape(substr($0, 5))
    next
}
NR == 1 { next }
/^#+ / {
    title = $0
    gsub(/^#+ |`/, "", title)
    print(/^###/ ? ".SS " escape(title) : ".SH " escape(toupper(title)))
    next
}
/^\|[-:| ]*$/ { next }
/^\|/ {
    if (block == "table")
        row($0)
    else
        cells($0, heading)
    enter("table")
    next
}
/^ *(-|[0-9]+\.) / {
    enter("text")
    print ".IP " ($1 == "-" ? "\\(bu" : $1) " 3"
    sub(/^ *[^ ]+ /, "")
}
block == "" { enter("text"); print ".PP" }
{ sub(/^ +/, ""); print inline($0) }

END {
    enter("")
    print ".SH SEE ALSO\n" (part[2] == 1 ? ".BR tutti\\-settings (7)" : ".BR tutti (1)")
}
