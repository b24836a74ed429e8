/* A plain ping-pong between host buffers, for benchmarks/pingpong.py to stand beside gpubw's.
 * For each size in its arguments it prints the size and the median one-way seconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 20, WARMUPS = 4, PAGE_BYTES = 4096 };
static const double SAMPLE_SECONDS = 0.005;

static double one_way_seconds(char *buffer, int size, int trips, int rank) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int trip = 0; trip < trips; trip++) {
        if (rank == 0) MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    return (MPI_Wtime() - start) / (2 * trips);
}

static int ascending(const void *one, const void *other) {
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int argument = 1; argument < argc; argument++) {
        int size = atoi(argv[argument]), trips = 1;
        int samples = size < 1 << 26 ? SAMPLES : SAMPLES / 4;
        void *buffer;
        if (posix_memalign(&buffer, PAGE_BYTES, size)) MPI_Abort(MPI_COMM_WORLD, 1);
        memset(buffer, rank + 1, size);
        for (int warmup = 0; warmup < (samples == SAMPLES ? WARMUPS : 1); warmup++) {
            trips = 1 + SAMPLE_SECONDS / (2 * one_way_seconds(buffer, size, trips, rank));
            MPI_Bcast(&trips, 1, MPI_INT, 0, MPI_COMM_WORLD);
        }
        double seconds[SAMPLES];
        for (int i = 0; i < samples; i++) seconds[i] = one_way_seconds(buffer, size, trips, rank);
        qsort(seconds, samples, sizeof *seconds, ascending);
        double median = (seconds[(samples - 1) / 2] + seconds[samples / 2]) / 2;
        if (rank == 0) printf("%d %.9e\n", size, median);
        free(buffer);
    }
    MPI_Finalize();
    return 0;
}
