"""What the monitor stage computes, the conditions that it alerts on, and the sending of alerts."""
