echo "$SHARDYARD_TEST" >>ran
case $SHARDYARD_TEST in
    broken) echo "ERROR: the FIFO overflowed"; exit 1 ;;
    a | b) echo "$SHARDYARD_TEST" >"$SHARDYARD_TEST.cov" ;;
esac
