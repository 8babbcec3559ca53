# demo/Echo plays an API with three pages, and the database that they are saved to.
#   weir start sync --wait
#   weir schedule set nightly --pipeline sync --cron '0 3 * * *'
name: sync
description: Copies records page by page, until the source has no next page.
result:
  saved: ${ tasks.pages.output.Results[0].saved }
pipeline:
  - task: pages
    name: Loop
    params:
      # Each pass's result is laid over the next one's input.
      InputData: {page: 1, saved: 0}
      Until: page == null
      Keep: last
      Pipeline:
        result:
          page: ${ tasks.fetch.output.next }
          saved: ${ input.saved + size(tasks.fetch.output.records) }
        pipeline:
          - task: fetch
            name: demo/Echo
            params:
              records: ["${ page }a", "${ page }b"]
              next: "${ page < 3 ? page + 1 : null }"
            timeout: 30s
            retry: {attempts: 5, delay: 10s}
          - task: save
            name: demo/Echo
            depends: fetch
            params: {rows: "${ records }"}
