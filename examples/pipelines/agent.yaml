# An agent: the model calls tools until it can answer. Each model turn and each tool call is a durable task.
name: agent
input:
  type: object
  required: [question]
  properties: {question: {type: string}}
env:
  tools:
    - type: function
      function:
        name: stock
        description: How many of a product are left.
        parameters: {type: object, required: [sku], properties: {sku: {type: string}}}
result: {answer: "${ Results[0].answer }"}
pipeline:
  - task: turns
    name: Loop
    params:
      InputData: {messages: [{role: user, content: "${ question }"}]}
      Until: done
      MaxLoop: 10
      Keep: last
      Pipeline:
        result:
          done: ${ size(Results) == 0 }
          answer: ${ Answer }
          messages: ${ messages + [ChatMessage] + Results }
        pipeline:
          - task: ask
            name: ChatGPT
            params: {Token: "${ secrets.OPENAI_KEY }", Messages: "${ messages }", Tools: "${ env.tools }"}
          - task: tools
            name: Loop
            depends: ask
            params:
              Items: "${ has(ChatMessage.tool_calls) ? ChatMessage.tool_calls : [] }"
              ItemKey: call
              Pipeline:
                result: {role: tool, tool_call_id: "${ call.id }", content: "${ json.encode(Body) }"}
                pipeline:
                  - task: stock
                    name: Http
                    params: {Url: "https://shop.example.com/stock", Query: "${ json.decode(call.function.arguments) }"}
