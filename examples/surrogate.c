/* Calls the model that surrogate.py exports as flight.c. */

#include <stdio.h>
#include <stdlib.h>

void flight_predict(const double x[3], double y[1]);

int main(int count, char **arguments)
{
    double x[3], distance[1];

    if (count != 4) {
        fputs("usage: flight ANGLE SPEED DRAG\n", stderr);
        return 2;
    }
    for (int i = 0; i < 3; i++) x[i] = atof(arguments[i + 1]);
    flight_predict(x, distance);
    printf("%.1f degrees, %.3f m\n", x[0], distance[0]);
    return 0;
}
