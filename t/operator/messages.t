#!/usr/bin/env perl
# SPDX-License-Identifier: BSD-3-Clause
# Holds the kinds of message, the journal's catalog and docs/troubleshooting.md to the sources.
use strict;
use warnings;
use Test::More;

chdir($ENV{TUTTI_SRCDIR} // die "run this through make check or t/launch\n") or die "chdir: $!\n";

sub slurp {
    open my $file, '<', $_[0] or die "$_[0]: $!\n";
    local $/;
    return scalar <$file>;
}

# Passes if the list is empty, and else shows it.
sub none {
    my ($name, @wrong) = @_;
    ok(!@wrong, $name) or diag(join "\n", @wrong);
}

# The library's code, without comments, and with each text in one piece.
my $literal = qr/"(?:[^"\\\n]|\\.)*"/;
my %code = map { $_ => slurp($_) } grep { !m{^src/(cmd|include)/} } glob 'src/*/*.[ch]';
for (values %code) {
    s{('(?:[^'\\]|\\.)'|$literal)|/\*.*?\*/}{$1 // ''}gse;
    s/"\s*PRI\w+\s*"/u/g;
    s/(?<!\\)"\s+"//g;
}
my $all = join "\n", values %code;

my %ids = $code{'src/util/message.h'} =~ /X\((\w+), LOG_\w+, "([0-9a-f]{32})"\)/g;
my @kinds = sort keys %ids;
my %names = reverse %ids;
cmp_ok(scalar @kinds, '>', 6, 'the header lists kinds');
is(scalar keys %names, scalar(() = $code{'src/util/message.h'} =~ /^ +X\(/mg), 'each has its own id');

# The kinds of the result codes are found by number.
none('each is in use',
    grep { !/^(CUDA|SYSTEM|INTERNAL)_ERROR$|^BAD_/ && $all !~ /TUTTI_MESSAGE_$_\b/ } @kinds);
none('no warning is without a kind: use tutti_warn()',
    grep { $code{$_} =~ /\bTUTTI_LOG_WARN\b/ && !m{/log\.[ch]$} } sort keys %code);

my @entries = slurp('systemd/tutti.catalog') =~ /^-- (\w+)\nSubject: .+\n(?:.+\n)+\n(?:.+\n)+\n\w/mg;
is_deeply([sort map { $names{$_} // $_ } @entries], \@kinds,
    'the catalog has a subject, a cause and a remedy for each');

my (undef, %sections) = split /^### (\w+)\n/m, slurp('docs/troubleshooting.md');
is_deeply([sort keys %sections], \@kinds, 'the page has a section for each');
my $row = qr/^\| (`.*?) \| [^|]+ \| [^|]+ \|$/m;
none('with a message, a cause and a remedy', grep { ($sections{$_} // '') !~ $row } @kinds);

# The first column quotes the messages. An ellipsis stands for what varies.
sub quotes {
    return map { /`([^`]+)`/g } ($_[0] // '') =~ /$row/g;
}

sub says {
    my ($text, $quote) = @_;
    my $pattern = join '.*', map { quotemeta } split /…/, $quote;
    return $text =~ /$pattern/;
}

my $texts = join "\n", $all =~ /$literal/g;
my @quotes = map { quotes($_) } values %sections;
none('all that it quotes is in the sources', grep { !says($texts, $_) } @quotes);

# Errors about a call or a setting say themselves what to change. A few words are part of a message.
my @unexplained;
my $messages = 0;
for my $file (sort keys %code) {
    while ($code{$file} =~ /\b(?:tutti_fail|tutti_warn\w*)\(([^";]*)($literal)/g) {
        my ($opening, $text) = ($1, $2);
        next if $opening =~ /^\s*TUTTI_ERR_(ARGUMENT|USAGE|INTERNAL),/;
        next if (() = $text =~ /(?<![%\w])[a-zA-Z]{2,}/g) < 5;
        my @own = $opening =~ /TUTTI_MESSAGE_(\w+)/ ? quotes($sections{$1}) : @quotes;
        push @unexplained, "$file: $text" if !grep { says($text, $_) } @own;
        $messages++;
    }
}
cmp_ok($messages, '>', 30, 'the sources have messages');
none('each has its row on the page', @unexplained);
done_testing();
