# The same settings as local mode's, in workers/local/dev-server.ts.

# Without these, the server's own throttles slow every step and stretch short retry delays.
history.transferProcessorMaxPollRPS:
  - value: 2000
history.timerProcessorMaxPollRPS:
  - value: 2000
history.timerProcessorMaxTimeShift:
  - value: 20ms
system.enableActivityEagerExecution:
  - value: true

# Priority and fairness hold exactly only within one partition.
matching.enableFairness:
  - value: true
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
