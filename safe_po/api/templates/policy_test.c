/* Test vectors for {{ name }}.c, from steps that the trained policy played. Build the two files together on
   your target, and run them. The program returns the number of actions that are wrong, up to 100. */
#include <math.h>

#include "{{ name }}.h"

#define STEPS {{ obs|length }}

static const unsigned char starts_episode[] = {
    {{ starts|wholes }}};
static const {{ real }} obs[] = {
    {{ obs|reals }}};
{% if memory.spent %}
static const {{ real }} costs[] = {
    {{ costs|reals }}};
{% endif %}
{% if masked %}
static const unsigned char masks[] = {
    {{ masks|wholes }}};
{% endif %}
static const {{ real }} expected[] = {
    {{ actions|reals }}};
static const {{ real }} tolerance[] = {
    {{ tolerance|reals }}};

int main(void)
{
    {{ name }}_state state;
    {{ real if is_continuous else 'int' }} action[{{ name }}_ACTIONS];
    int wrong = 0;
    {{ name }}_reset(&state);
    for (int step = 0; step < STEPS; step++) {
        if (starts_episode[step]) {{ name }}_reset(&state);
        {{ name }}_act(&state, obs + step * {{ name }}_OBSERVATIONS{{ ', costs + step * %d' % memory.spent|length if memory.spent }}{{ ', masks + step * %d' % n.outputs if masked }}, action);
        for (int i = 0; i < {{ name }}_ACTIONS; i++)
            wrong += !(fabs{{ f }}(({{ real }})action[i] - expected[step * {{ name }}_ACTIONS + i]) <= tolerance[i]);
    }
    return wrong < 100 ? wrong : 100;
}
