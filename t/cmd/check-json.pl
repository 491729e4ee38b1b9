# SPDX-License-Identifier: BSD-3-Clause
# Works out every derived figure in the JSON of tutti bench again, from the times alone.
#
# usage: perl check-json.pl LIBRARY AGAINST <JSON
use strict;
use warnings;
use Encode     qw(decode);
use JSON::PP   qw(decode_json);
use List::Util qw(min sum);

my ($ours, $theirs) = map { decode('UTF-8', $_) } @ARGV;
my $report = decode_json(do { local $/; <STDIN> });

sub near {
    my ($what, $got, $expected) = @_;
    abs($got - $expected) <= 1e-4 * $expected or die "$what is $got, not $expected\n";
}

$report->{ok} && $report->{device} eq 'host' or die "not a good host run\n";
my @points;
for my $run (@{ $report->{runs} }) {
    $run->{library}{file} eq $ours && $run->{library}{tutti_version} or die "wrong library\n";
    $run->{against}{file} eq $theirs && !$run->{against}{tutti_version} or die "wrong peer\n";
    $run->{library}{split}{init_ms} > 0 or die "no time for a split\n";
    !defined $run->{against}{split} or die "a time for a split that the peer lacks\n";
    my $others = 1 - 1 / $run->{ranks};
    my %bus = (all_reduce => 2 * $others, all_gather => $others, broadcast => 1);
    for my $point (@{ $run->{points} }) {
        near('algbw', $point->{algbw}, $point->{size} / $point->{time_us} / 1000);
        near('busbw', $point->{busbw}, $point->{algbw} * $bus{ $point->{collective} });
        near('ratio', $point->{ratio}, $point->{against}{time_us} / $point->{time_us});
        push @points, { %$point, mode => $run->{mode} };
    }
}
near('the number of scores', scalar @{ $report->{scores} }, 12);
for my $score (@{ $report->{scores} }) {
    my @ratios = map { $_->{ratio} }
      grep { $score->{mode} =~ /^(all|$_->{mode})$/ }
      grep { $score->{collective} =~ /^(all|$_->{collective})$/ } @points;
    near('points', $score->{points},       scalar @ratios);
    near('score',  $score->{score},        exp(sum(map { log } @ratios) / @ratios));
    near('worst',  $score->{worst}{ratio}, min(@ratios));
}
