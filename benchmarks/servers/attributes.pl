# attributes.pl FOLDER CLIENTS ROUNDS [PAUSE_MS]: in each round, each client changes the mode of its
# own folder and looks at it. That is two RPCs to the MDS, which leave it as it was.
use Time::HiRes qw(time sleep);
my ($folder, $clients, $rounds, $pause_ms) = @ARGV;
my $start = time;
for my $client (1 .. $clients) {
    next if fork;
    srand $client;
    -d "$folder/$client" or mkdir "$folder/$client" or die "mkdir: $!";
    # The pauses are random, and add up to the same for every client.
    my @pauses = map { -log(1 - rand) } 1 .. $rounds;
    my $sum = 0;
    $sum += $_ for @pauses;
    for (1 .. $rounds) {
        sleep $pauses[$_ - 1] * $rounds / $sum * $pause_ms / 1000 if $pause_ms;
        chmod 0700 + $_ % 2, "$folder/$client" and stat "$folder/$client" or die "$folder: $!";
    }
    exit;
}
$? and exit 1 while wait > 0;
printf "kptiprof-workload: kind=stat ops=%d bytes=0 seconds=%.6f\n", $clients * $rounds, time - $start;
