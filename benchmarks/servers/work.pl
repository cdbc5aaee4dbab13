# work.pl FOLDER ROUNDS [WATCHED]: each round makes a folder, and writes 64 KiB through to the server.
# With WATCHED, it first looks at the folder that the link of that name leads to.
use Fcntl;
use Time::HiRes 'time';
my ($folder, $rounds, $watched) = @ARGV;
sysopen my $file, "$folder/data", O_WRONLY | O_CREAT | O_SYNC or die "$folder: $!";
my ($data, $start) = ('x' x 65536, time);
for (1 .. $rounds) {
    stat "$watched/" if $watched;
    mkdir "$folder/$_" or die "mkdir: $!";
    sysseek $file, 0, 0;
    syswrite $file, $data or die "write: $!";
}
printf "kptiprof-workload: kind=round ops=%d bytes=0 seconds=%.6f\n", $rounds, time - $start;
