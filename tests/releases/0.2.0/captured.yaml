# The checks describe what the model did. Change them to what it should have done.
# The prompt and the results are as recorded: read them before you share this file.
version: 1
description: Captured from conversation-1.
tasks:
  - name: conversation-1-1
    conversation: conversation-1
    user: Weather in Tromsø?
    expect:
      calls:
        - tool: get_weather
          with:
            city: Tromsø
      max_duplicates: 0
system: |-
  Be brief.

  Use tools.
tools:
  - name: get_weather
    description: Does get_weather.
    parameters:
      type: object
      properties:
        city:
          type: string
    results:
      - when:
          city: Tromsø
        result: '-3'
