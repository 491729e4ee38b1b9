# SPDX-License-Identifier: BSD-3-Clause
# Works out each corner's ratio to its neighbours again, for all-reduces on 3 and 4 ranks.
#
# usage: perl check-corners.pl <JSON
use strict;
use warnings;
use JSON::PP   qw(decode_json);
use List::Util qw(max);

my $report = decode_json(do { local $/; <STDIN> });
my ($three, $four) = map { $_->{points} } @{ $report->{runs} };

sub small_time {
    my ($points) = @_;
    my ($plain) = grep { $_->{size} == 2048 && ($_->{corner} // 'ranks') eq 'ranks' } @$points;
    return $plain->{time_us};
}

my %worst;
for my $points ($three, $four) {
    my @sweep = grep { $_->{size} >= 16384 } @$points;
    for my $point (grep { $_->{corner} } @$points) {
        my $fair = small_time($point->{corner} eq 'ranks' ? $four : $points);
        my @fair = $point->{corner} ne 'sizes' ? $fair
          : map { $_->{time_us} * max(1, $point->{size} / $_->{size}) }
          grep { abs($_->{size} - $point->{size}) == 4096 } @sweep;
        my $expected = max(map { $point->{time_us} / $_ } @fair);
        abs($point->{over_neighbour} / $expected - 1) < 1e-4
          or die "$point->{corner} of $point->{size} B: $point->{over_neighbour}, not $expected\n";
        $worst{$_} = max($worst{$_} // 0, $point->{over_neighbour}) for $point->{corner}, 'all';
    }
}
my %reported = map { $_->{corner} => $_->{worst}{over_neighbour} } @{ $report->{neighbours} };
keys %worst == 7 && keys %reported == 7 or die "corners are missing\n";
$reported{$_} == $worst{$_} or die "the worst of $_ is wrong\n" for keys %worst;
