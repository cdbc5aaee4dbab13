"""Small logs in each benchmark's format. Their figures are invented, to be easy to check."""

# ruff: noqa: E501
IOR = """\
IOR-4.0.0: MPI Coordinated Test of Parallel I/O
Began               : Mon Jan  8 09:30:00 2018
Command line        : ior -F -t 1m -b 100m -i 2
TestID              : 0
api                 : POSIX
access              : file-per-process
nodes               : 2
tasks               : 4
repetitions         : 2
xfersize            : 1 MiB

access    bw(MiB/s)  IOPS       Latency(s)  block(KiB) xfer(KiB)  open(s)    wr/rd(s)   close(s)   total(s)   iter
write     100.00     100.10     0.039960    102400     1024.00    0.001000   4.00       0.001000   4.00       0
read      800.00     801.00     0.004990    102400     1024.00    0.001000   0.499000   0.001000   0.500000   0
write     200.00     200.10     0.019980    102400     1024.00    0.001000   2.00       0.001000   2.00       1
read      400.00     400.50     0.009990    102400     1024.00    0.001000   0.999000   0.001000   1.00       1

Summary of all tests:
Operation   Max(MiB)   Min(MiB)  Mean(MiB)     StdDev   Max(OPs)   Min(OPs)  Mean(OPs)     StdDev    Mean(s) Test# #Tasks tPN reps segcnt   blksiz    xsize aggs(MiB)   API RefNum
write         200.00     100.00     150.00      50.00     200.00     100.00     150.00      50.00    3.00000     0      4   2    2      1 104857600  1048576     400.0 POSIX      0
read          800.00     400.00     600.00     200.00     800.00     400.00     600.00     200.00    0.75000     0      4   2    2      1 104857600  1048576     400.0 POSIX      0
Finished            : Mon Jan  8 09:30:08 2018
"""

IOR_2 = """\
IOR-2.10.3: MPI Coordinated Test of Parallel I/O
Run began: Mon Jan  8 09:30:00 2018
\tapi                = POSIX
\tclients            = 8 (4 per node)
\trepetitions        = 1
\txfersize           = 1 MiB
\taggregate filesize = 1000 GiB
Operation  Max (MiB)  Min (MiB)  Mean (MiB)   Std Dev  Max (OPs)  Min (OPs)  Mean (OPs)   Std Dev  Mean (s)
write         512.00     512.00      512.00      0.00     512.00     512.00      512.00      0.002000.00000   EXCEL
Run finished: Mon Jan  8 10:03:20 2018
"""

IOR_JSON = """\
{
  "Version": "3.3.0",
  "Began": "Mon Jan  8 09:30:00 2018",
  "Command line": "ior -w -D 2 -O summaryFormat=JSON",
  "tests": [
    {
    "Parameters": {
      "testID": 0
    }
,
    "Options": {
      "tasks": 2,
      "stonewallingTime": 2
    }
,
    "Results": [
WARNING: Using actual aggregate bytes moved = 262144000.
      {
        "access": "write",
        "bwMiB": 125.0000,
        "xferKiB": 4.0000,
        "latency": -nan,
        "totalTime": 2.0000
      }
]
  }
]
,
"summary": [
    {
    "operation": "write",
    "TestID": 0,
    "segmentCount": 1,
    "blockSize": 1073741824,
    "transferSize": 4096,
    "numTasks": 2,
    "repetitions": 1,
    "bwMeanMIB": 125.0000,
    "MeanTime": 2.0000,
    "xsizeMiB": 250.0000
  }
]
,
"Finished": "Mon Jan  8 09:30:02 2018"
}
"""

IOR_CSV = """\
access,bw(MiB/s),IOPS,Latency,block(KiB),xfer(KiB),open(s),wr/rd(s),close(s),total(s),numTasks,iter
write,2327.2727,600000.0000,0.0000,4096.0000,4.0000,0.0001,0.0034,0.0001,0.0034,2,0
"""

MDTEST = """\
-- started at 01/08/2018 09:30:00 --

mdtest-4.0.0 was launched with 4 total task(s) on 2 node(s)
Command line used: mdtest '-F' '-n' '250' '-w' '512'
4 tasks, 1000 files

SUMMARY rate: (of 1 iterations)
   Operation                     Max            Min           Mean        Std Dev
   ---------                     ---            ---           ----        -------
   File creation                 500.000        500.000        500.000          0.000
   File stat                    4000.000       4000.000       4000.000          0.000
   File read                       0.000          0.000          0.000          0.000
   File removal                 1000.000       1000.000       1000.000          0.000
   Tree creation                 100.000        100.000        100.000          0.000
   Tree removal                   50.000         50.000         50.000          0.000
-- finished at 01/08/2018 09:30:04 --
"""

FIO = """\
seq: (g=0): rw=read, bs=(R) 4096B-4096B, (W) 4096B-4096B, (T) 4096B-4096B, ioengine=psync
fio-3.35
Starting 2 processes
Jobs: 2 (f=2): [R(2)][50.0%][r=80.0MiB/s][eta 00m:05s]\rJobs: 2 (f=2): [R(2)][100.0%]
seq: (groupid=0, jobs=1): err= 0: pid=101: Mon Jan  8 09:30:10 2018
  read: IOPS=10.2k, BW=40.0MiB/s (41.9MB/s)(400MiB/10000msec)
     lat (usec): min=10, max=900, avg=90.00, stdev= 5.00
     issued rwts: total=102400,0,0,0 short=0,0,0,0 dropped=0,0,0,0
seq: (groupid=0, jobs=1): err= 0: pid=102: Mon Jan  8 09:30:10 2018
  read: IOPS=10.2k, BW=40.0MiB/s (41.9MB/s)(400MiB/10000msec)
     lat (usec): min=10, max=900, avg=100.00, stdev= 5.00
     issued rwts: total=102400,0,0,0 short=0,0,0,0 dropped=0,0,0,0

Run status group 0 (all jobs):
   READ: bw=80.0MiB/s (83.9MB/s), 40.0MiB/s-40.0MiB/s (41.9MB/s-41.9MB/s), io=800MiB (839MB), run=10000-10000msec
"""

FIO_2 = """\
seq: (g=0): rw=write, bs=4K-4K/4K-4K/4K-4K, ioengine=sync, iodepth=1
fio-2.1.3
seq: (groupid=0, jobs=1): err= 0: pid=101: Mon Jan  8 09:30:10 2018
  write: io=40960KB, bw=4,096KB/s, iops=1,024, runt= 10000msec
     issued    : total=r=0/w=10240/d=0, short=r=0/w=0/d=0
Run status group 0 (all jobs):
  WRITE: io=40960KB, aggrb=4,096KB/s, minb=4096KB/s, maxb=4096KB/s, mint=10000msec, maxt=10000msec
"""

FIO_JSON = """\
{
  "fio version" : "fio-3.35",
  "timestamp" : 1515403810,
  "time" : "Mon Jan  8 09:30:10 2018",
  "jobs" : [
    {
      "jobname" : "seq",
      "groupid" : 0,
      "error" : 0,
      "eta" : 0,
      "elapsed" : 11,
      "job options" : {
        "rw" : "read"
      },
      "read" : {
        "io_bytes" : 40960000,
        "io_kbytes" : 40000,
        "bw_bytes" : 4096000,
        "bw" : 4000,
        "iops" : 1000.000000,
        "runtime" : 10000,
        "total_ios" : 10000,
        "bw_mean" : 3900.000000
      }
    }
  ]
}
"""


def fio_terse(kib_per_s=4000, share=100.0, group=0, seconds=10):
    def direction(rate):
        figures = [rate * seconds, rate, rate // 4, 1000 * seconds if rate else 0]
        return [*figures, *[0] * 8, *["0%=0"] * 20, *[0] * 6, f"{share if rate else 0:f}%", 0, 0]

    fields = [3, "fio-3.35", "seq", group, 0, *direction(kib_per_s), *direction(0)]
    return ";".join(map(str, [*fields, *["0.00%"] * 34])) + "\n"


OBDFILTER = """\
Mon Jan  8 09:30:00 UTC 2018 Obdfilter-survey for case=disk from oss1
ost  2 sz  1048576K rsz 1024K obj    2 thr    2 write  400.00 [ 190.00, 210.00] read  900.00             SHORT
ost  2 sz  1048576K rsz 1024K obj    2 thr    4 write  500.00 [ 240.00, 260.00] read  800.00             SHORT
done!
"""

LNET = """\
[LNet Rates of servers]
[R] Avg: 200      RPC/s Min: 200      RPC/s Max: 200      RPC/s
[LNet Bandwidth of servers]
[W] Avg: 50.00    MiB/s Min: 50.00    MiB/s Max: 50.00    MiB/s
[R] Avg: 100.00   MiB/s Min: 100.00   MiB/s Max: 100.00   MiB/s
[LNet Bandwidth of servers]
[R] Avg: 300.00   MiB/s Min: 300.00   MiB/s Max: 300.00   MiB/s
"""

IOZONE = """\
\tIozone: Performance Test of File I/O
\t        Version $Revision: 3.489 $
\tRun began: Mon Jan  8 09:30:00 2018
\tOutput is in kBytes/sec
                                                    random    random
              kB  reclen    write  rewrite    read    reread    read     write
           16384       4     1000     2000                      3000     4000

iozone test complete.
"""

IOZONE_THROUGHPUT = """\
\tIozone: Performance Test of File I/O
\tChildren see throughput for  2 initial writers \t=    2000.00 kB/sec
\tParent sees throughput for  2 initial writers \t=    1500.00 kB/sec
\tAvg throughput per process \t\t\t=    1000.00 kB/sec
iozone test complete.
"""

IO500 = """\
IO500 version io500-sc23 (standard)
[RESULT]       ior-easy-write        4.000000 GiB/s : time 310.000 seconds
[      ]            timestamp        0.000000 kIOPS : time 0.000 seconds
[RESULT]    mdtest-easy-write       25.000000 kIOPS : time 320.000 seconds
[SCORE ] Bandwidth 4.000000 GiB/s : IOPS 25.000000 kiops : TOTAL 10.000000
"""

IO500_FILE = """\
[run]
procs           = 16
version         = io500-sc24
mode            = standard

[ior-easy-write]
t_start         = 2018-01-08 09:30:00
score           = 4.000000
t_delta         = 310.0000

[mdtest-easy-write]
t_start         = 2018-01-08 09:30:00
score           = 25.000000
t_delta         = 310.0000

[SCORE]
MD              = 25.000000
BW              = 4.000000
SCORE           = 10.000000
"""

ELBENCHO = """\
ISO DATE: 2018-01-08T09:30:00+0100
COMMAND LINE: "elbencho" "-w" "--stat" "-t" "8" "--block=1M" "/fs/t"
OPERATION   RESULT TYPE         FIRST DONE   LAST DONE
=========== ================    ==========   =========
DROPCACHE   Elapsed time     :        12ms        15ms
---
WRITE       Elapsed time     :     59.000s   1m40.000s
            Files/s          :          85          80
            Throughput MiB/s :         850         800
            Total MiB        :       50150       80000
---
STAT        Elapsed time     :       400ms       500ms
            Files/s          :       17000       16000
            Files total      :        6800        8000
---
"""

ELBENCHO_CSV = """\
ISO date,hosts,threads,block size,operation,time ms [first],time ms [last],IOPS [last],MiB/s [first],MiB/s [last],MiB [last],version,command
2018-01-08T09:30:00.120+0100,2,8,1048576,WRITE,9000,10000,800,850,800,8000,3.0-9,"elbencho -w -r"
2018-01-08T09:30:10.150+0100,2,8,1048576,READ,3900,4000,2000,2010,2000,8000,3.0-9,"elbencho -w -r"
"""

TESTDFSIO = """\
2018-01-08 09:30:00,100 INFO fs.TestDFSIO: ----- TestDFSIO ----- : write
2018-01-08 09:30:00,100 INFO fs.TestDFSIO:             Date & time: Mon Jan 08 09:30:00 CET 2018
2018-01-08 09:30:00,100 INFO fs.TestDFSIO:         Number of files: 4
2018-01-08 09:30:00,100 INFO fs.TestDFSIO:  Total MBytes processed: 4096
2018-01-08 09:30:00,100 INFO fs.TestDFSIO:       Throughput mb/sec: 20,5
2018-01-08 09:30:00,100 INFO fs.TestDFSIO:  Average IO rate mb/sec: 22,25
2018-01-08 09:30:00,100 INFO fs.TestDFSIO:      Test exec time sec: 75,5
"""

HPCC = """\
This is the DARPA/DOE HPC Challenge Benchmark version 1.5.0 October 2012
Current time (1515403800) is Mon Jan  8 09:30:00 2018
Begin of Summary section.
Success=1
CommWorldProcs=4
HPL_Tflops=0.125
PTRANS_GBs=-1
MPIRandomAccess_GUPs=0.025
StarSTREAM_Triad=12.5
RandomlyOrderedRingLatency_usec=1.25
End of Summary section.
"""

IMB = """\
#    Intel(R) MPI Benchmarks 2021.3, MPI-1 part
# Date                  : Mon Jan  8 09:30:00 2018
# Benchmarking PingPong
# #processes = 2
       #bytes #repetitions      t[usec]   Mbytes/sec
            0         1000         1.25         0.00
       500000           80        50.00     10000.00
      4194304           10       524.29      8000.00

# All processes entering MPI_Finalize
"""

NAMD = """\
Info: NAMD 3.0 for Linux-x86_64-multicore
Info: Running on 8 processors, 1 nodes, 1 physical nodes.
Info: Benchmark time: 8 CPUs 0.04 s/step 4.32 ns/day 500 MB memory
Info: Benchmark time: 8 CPUs 0.02 s/step 8.64 ns/day 500 MB memory
WallClock: 42.500000  CPUTime: 41.000000  Memory: 500.000000 MB
"""

NWCHEM = """\
              Northwest Computational Chemistry Package (NWChem) 7.2.0
    date            = Mon Jan  8 09:30:00 2018
    nproc           =        8
 Task  times  cpu:       10.0s     wall:       11.0s
 Total times  cpu:       30.5s     wall:       32.5s
"""

GAMESS = """\
          *         GAMESS VERSION = 30 SEP 2021 (R2)          *
 EXECUTION OF GAMESS BEGUN Mon Jan  8 09:30:00 2018
 TOTAL WALL CLOCK TIME=        1.5 SECONDS, CPU UTILIZATION IS  90.00%
 TOTAL WALL CLOCK TIME=       64.5 SECONDS, CPU UTILIZATION IS  99.00%
 EXECUTION OF GAMESS TERMINATED NORMALLY Mon Jan  8 09:31:05 2018
"""

ENZO = """\
MPI_Init: NumberOfProcessors = 8
TopGrid dt = 1.000000e-02     time = 0.5    cycle = 0
Time     =  1.000000   CycleNumber =     50    Wallclock   = 120.250000
Successful run, exiting.
"""

WORKLOAD = "kptiprof-workload: kind=io ops=200000 bytes=819200000 seconds=0.512000\n"

KIB, MIB, GIB = 2**10, 2**20, 2**30

# Name -> (log, tool, some of its figures in base units, the operations done)
LOGS = {
    "ior": (IOR, "ior", {"write": 150 * MIB, "read": 600 * MIB, "write time": 3}, 1600),
    "ior-2": (IOR_2, "ior", {"write": 512 * MIB, "write time": 2000}, 1024000),
    "ior-json": (IOR_JSON, "ior", {"write": 125 * MIB}, 64000),
    "ior-csv": (IOR_CSV, "ior", {"write": 2327.2727 * MIB}, 2048),
    "mdtest": (MDTEST, "mdtest", {"file creation": 500, "file removal": 1000}, 3002),
    "fio": (FIO, "fio", {"read": 80 * MIB, "read iops": 20400, "read latency": 95e-6}, 204800),
    "fio-2": (FIO_2, "fio", {"write": 4 * MIB, "write iops": 1024}, 10240),
    "fio-json": (FIO_JSON, "fio", {"read": 4096000, "read iops": 1000}, 10000),
    "fio-terse": (fio_terse(), "fio", {"read": 4096000, "read iops": 1000}, 10000),
    "obdfilter": (OBDFILTER, "obdfilter-survey", {"write": 500 * MIB, "read": 900 * MIB}, None),
    "lnet": (LNET, "lnet-selftest", {"servers read": 200 * MIB, "servers read rpcs": 200}, None),
    "iozone": (IOZONE, "iozone", {"write": 1000 * KIB, "random read": 3000 * KIB}, None),
    "iozone-throughput": (IOZONE_THROUGHPUT, "iozone", {"write": 2000 * KIB}, None),
    "io500": (IO500, "io500", {"score": 10, "bandwidth": 4 * GIB, "mdtest-easy-write": 25e3}, None),
    "io500-file": (
        IO500_FILE,
        "io500",
        {"score": 10, "metadata": 25e3, "ior-easy-write": 4 * GIB},
        None,
    ),
    "elbencho": (
        ELBENCHO,
        "elbencho",
        {"write": 800 * MIB, "write time": 100, "stat": 16000},
        None,
    ),
    "elbencho-csv": (ELBENCHO_CSV, "elbencho", {"read": 2000 * MIB, "write time": 10}, None),
    "testdfsio": (TESTDFSIO, "testdfsio", {"write": 20.5 * MIB, "write time": 75.5}, None),
    "hpcc": (HPCC, "hpcc", {"HPL": 125e9, "StarSTREAM Triad": 12.5e9}, None),
    "imb": (IMB, "imb", {"PingPong bandwidth": 1e10, "PingPong 0 B time": 1.25e-6}, None),
    "namd": (NAMD, "namd", {"wall time": 42.5, "step time": 0.02, "days per ns": 1 / 8.64}, None),
    "nwchem": (NWCHEM, "nwchem", {"wall time": 32.5}, None),
    "gamess": (GAMESS, "gamess", {"wall time": 64.5}, None),
    "enzo": (ENZO, "enzo", {"wall time": 120.25}, None),
    "workload": (WORKLOAD, "kptiprof-workload", {"io": 390625}, 200000),
}
