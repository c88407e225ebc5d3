case $SHARDYARD_TEST.$SHARDYARD_COMMIT in
    broken.*) echo "ERROR: the FIFO overflowed"; exit 1 ;;
    mended.red3) echo "ERROR: the parity is wrong"; exit 1 ;;
esac
