/* Calls the model that surrogate.py exports as beam.c. */

#include <stdio.h>
#include <stdlib.h>

void beam_predict(const double x[3], double y[1]);

int main(int count, char **arguments)
{
    double x[3], deflection[1];

    if (count != 4) {
        fputs("usage: beam WIDTH HEIGHT WALL\n", stderr);
        return 2;
    }
    for (int i = 0; i < 3; i++) x[i] = atof(arguments[i + 1]);
    beam_predict(x, deflection);
    printf("%.3f mm\n", deflection[0]);
    return 0;
}
